"""Finds a JUnit report's tests among those of a test runner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ci_alibi.job.job import Job
from ci_alibi.model.recording import Recording
from ci_alibi.model.run import HEAD, CollectOnly, RunSpec, WholeSuite
from ci_alibi.reports.case import Case
from ci_alibi.rerun.launcher import Launcher
from ci_alibi.rerun.slot import CheckoutSlot
from ci_alibi.runners.interface import CheckoutPaths


class Matched(NamedTuple):
    recording: Recording
    """The reported run, as Alibi would have recorded it."""
    unknown: Sequence[Case]
    why: str
    """Why the unknown tests are not rerun."""


def match(job: Job, launcher: Launcher, cases: Sequence[Case]) -> Matched:
    exact = launcher.runner.has_exact_reports
    spec = RunSpec(tree=HEAD, context=CollectOnly() if exact else WholeSuite())
    result = job.scheduler.run(spec, CheckoutSlot(launcher))
    if result.recording.collected is None:
        cause = "the tests could not be collected" if exact else "the command's tests could not be run"
        why = f"Nothing was rerun, as {cause}. {result.trouble}"
    else:
        why = f"The command {'does not collect a' if exact else 'runs no'} test of this name, so it was not rerun."
    paths = CheckoutPaths.in_place(job.config.home)
    return Matched(*launcher.runner.match(cases, result.recording, paths), why)
