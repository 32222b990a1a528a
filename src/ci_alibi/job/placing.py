"""Finds a JUnit report's failures among the tests of a runner that is not pytest, whichever reporter named them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ci_alibi.model.evidence import Attempt, Failure
from ci_alibi.model.recording import Recording
from ci_alibi.reports.case import Case
from ci_alibi.rerun.launcher import Lab
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths, RunPlan


def placed(lab: Lab, cases: Sequence[Case]) -> tuple[Recording, list[Case], str]:
    """The run as Alibi would have recorded it, the cases that it does not know, and why they were not rerun.

    Reporters name tests and word failures in their own ways, so this starts from a run of our own.
    """
    seen = lab.observe("head", RunPlan(test_timeout=lab.venue.test_timeout))
    recording = seen.recording
    if recording.collected is None:
        return Recording(), list(cases), f"Nothing was rerun, as the command's tests could not be run. {seen.trouble}"
    by_title = defaultdict(list)
    for test in {*recording.attempts, *recording.loaded}:
        unit, _, rest = test.partition("::")
        for title in {_spaced(rest or unit), _spaced(rest.rpartition("::")[2])} - {""}:
            by_title[title].append(test)
    unknown = []
    failed = set(recording.failures)
    failed |= {test.rsplit("/", up)[0] for test in failed for up in range(test.partition("::")[2].count("/") + 1)}
    for case in cases:
        found = [test for test in by_title.get(_spaced(case.name), ()) if _fits(case, test)]
        if not found:
            unknown.append(case)
        elif case.outcome in ("failed", "flaky"):
            # Where several tests have that name and none failed again, each needs an alibi.
            for test in found if failed.isdisjoint(found) else ():
                _fail(lab, recording, test, case)
    if len(unknown) == len(cases):
        recording = Recording()
    return recording, unknown, "The command runs no test of this name, so it was not rerun."


def _fail(lab: Lab, recording: Recording, test: str, case: Case) -> None:
    """The reruns will show how it fails. The report's words are only shown."""
    text = next((each.message or each.text for each in case.failures), "") or "The report does not say how it failed."
    message = Display(CheckoutPaths(home=lab.venue.home, root=lab.venue.home)).tidy(text.strip())[:1000]
    recording.attempts[test] = Attempt("failed", (Failure(message=message, gist="", partial=True),))
    recording.final[test] = "passed" if case.outcome == "flaky" else "failed"


def _spaced(title: str) -> str:
    return " ".join(re.sub("::| > ", " ", title).split())


def _fits(case: Case, test: str) -> bool:
    """Node writes `test` for every class."""
    scope = set(re.findall(r"\w+", case.classname)) - {"test", "__main__"}
    return scope <= set(re.findall(r"\w+", test))
