"""Finds a JUnit report's tests among those of a test runner, whichever reporter named them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ci_alibi.job.job import Job
from ci_alibi.model.evidence import Attempt, Failure
from ci_alibi.model.recording import Recording
from ci_alibi.model.run import HEAD, CollectOnly, RunSpec, WholeSuite
from ci_alibi.reports.case import Case
from ci_alibi.rerun.launcher import Launcher
from ci_alibi.rerun.slot import CheckoutSlot
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.pytest.junit import as_recorded
from ci_alibi.runners.pytest.runner import Pytest


class Matched(NamedTuple):
    recording: Recording
    """The reported run, as Alibi would have recorded it."""
    unknown: Sequence[Case]
    why: str
    """Why the unknown tests are not rerun."""


def match(job: Job, launcher: Launcher, cases: Sequence[Case]) -> Matched:
    paths = CheckoutPaths(home=job.config.home, root=job.config.home)
    is_pytest = isinstance(launcher.runner, Pytest)
    # Other runners' reporters name tests and word failures in their own ways, so those need a run of our own.
    result = job.scheduler.run(
        RunSpec(tree=HEAD, context=CollectOnly() if is_pytest else WholeSuite()), CheckoutSlot(launcher)
    )
    if isinstance(runner := launcher.runner, Pytest):
        why = "The command does not collect a test of this name, so it was not rerun."
        if result.recording.collected is None:
            why = f"Nothing was rerun, as the tests could not be collected. {result.trouble}"
        translator = runner.translator(paths, paths.noise(runner.env))
        return Matched(*as_recorded(cases, result.recording, runner.junit_prefix, translator, runner.cwd), why)
    if result.recording.collected is None:
        why = f"Nothing was rerun, as the command's tests could not be run. {result.trouble}"
        return Matched(Recording(), cases, why)
    return _by_title(cases, result.recording, Display(paths))


def _by_title(cases: Sequence[Case], own: Recording, display: Display) -> Matched:
    by_title = defaultdict(list)
    for test in {*own.attempts, *own.loaded}:
        unit, _, rest = test.partition("::")
        for title in {_spaced(rest or unit), _spaced(rest.rpartition("::")[2])} - {""}:
            by_title[title].append(test)
    attempts, final, unknown = dict(own.attempts), dict(own.final), []
    failed = set(own.failures)
    failed |= {test.rsplit("/", up)[0] for test in failed for up in range(test.partition("::")[2].count("/") + 1)}
    for case in cases:
        found = [test for test in by_title.get(_spaced(case.name), ()) if _fits(case, test)]
        if not found:
            unknown.append(case)
        elif case.outcome in ("failed", "flaky") and failed.isdisjoint(found):
            # Where several tests have that name and none failed again, each needs an alibi.
            attempts |= dict.fromkeys(found, _as_reported(case, display))
            for test in found:
                final[test] = "passed" if case.outcome == "flaky" else "failed"
    recording = Recording() if len(unknown) == len(cases) else replace(own, attempts=attempts, final=final)
    return Matched(recording, unknown, "The command runs no test of this name, so it was not rerun.")


def _as_reported(case: Case, display: Display) -> Attempt:
    """The reruns will show how it fails. The report's words are only shown."""
    text = next((each.message or each.text for each in case.failures), "") or "The report does not say how it failed."
    return Attempt("failed", (Failure(message=display.tidy(text.strip())[:1000], gist="", partial=True),))


def _spaced(title: str) -> str:
    return " ".join(re.sub("::| > ", " ", title).split())


def _fits(case: Case, test: str) -> bool:
    """Node writes `test` for every class."""
    scope = set(re.findall(r"\w+", case.classname)) - {"test", "__main__"}
    return scope <= set(re.findall(r"\w+", test))
