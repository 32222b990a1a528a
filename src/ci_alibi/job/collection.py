"""Finds a command's tests without running them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.job.context import Job
from ci_alibi.job.listing import name_prefix
from ci_alibi.job.supervisor import first_session
from ci_alibi.model.recording import Recording
from ci_alibi.rerun.launcher import Lab
from ci_alibi.runners.interface import RunPlan
from ci_alibi.system.errors import AlibiError


@contextmanager
def collected(job: Job, *, hold: bool = False) -> Iterator[tuple[Lab, Recording]]:
    """A lab for the command's first test runner, and what it collects. `hold` keeps that process for a search."""
    with first_session(job.venue, brief=hold) as session, job.venue.budget.spending():
        lab = Lab(job.venue, session.runner, None, session.wrapper)
        seen = lab.observe("head", RunPlan(collect_only=True, hold="fork" if hold else None))
        if seen.recording.collected is None:
            raise AlibiError(f"The command's tests could not be collected. {seen.trouble}")
        yield lab, seen.recording


def find_tests(job: Job, lab: Lab, collection: Recording, name: str) -> list[str]:
    """The tests that a name stands for: a test with its parameters, a class, a file or a folder."""
    tests = collection.collected or []
    plain = name.replace("\\", "/", name.partition("::")[0].count("\\")).removeprefix("./").rstrip("/")
    for spelling in (name, plain, plain.removeprefix(name_prefix(job, lab.runner.names_from))):
        inside = tuple(spelling + joint for joint in ("[", "::", "/"))
        if found := [test for test in tests if test == spelling or test.startswith(inside)]:
            return found
    if found := NodeMatcher(tests).covered([Entry(test=name)])[0]:  # As the runner itself prints it.
        return found
    for file, attempt in collection.failures.items():
        if plain.startswith(file):
            raise AlibiError(f"{file} does not load, so {name} cannot run: {attempt.failures[0].message}")
    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, tests, n=1))
    raise AlibiError(f"The command collects no test named {name}.{hint or ' Give its name as a finding shows it.'}")
