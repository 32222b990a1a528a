"""Finds signs that a report has lost tests: the base's that the change keeps, or those of a file that it adds."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from ci_alibi.job.job import Job
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Problem
from ci_alibi.model.run import BASE, RunSpec, WholeSuite
from ci_alibi.rerun.launcher import Launcher
from ci_alibi.rerun.slot import CheckoutSlot
from ci_alibi.trees.base import NoBase
from ci_alibi.verdict.findings import MORE_TIME

_TEST_FILE = re.compile(r"(?:(?<![a-z])(?:test|spec)[_-].*|[_.-](?:test|spec)|[a-z](?:Tests?|Spec))\.\w+$")
_LOOK = "Look in the runner's output for a file that did not load, or for a crash."


def missing_tests(job: Job, launcher: Launcher, first: Recording) -> Problem | None:
    """Some reporters leave out a file that does not load, and an excused failure would then explain the exit status."""
    change = launcher.workspace.change()
    if isinstance(change, NoBase):
        return None
    result = job.scheduler.run(RunSpec(tree=BASE, context=WholeSuite()), CheckoutSlot(launcher))
    on_base = result.recording.attempts
    if result.out_of_time:
        message = "Every failure has an alibi, but the budget ended before the report was compared with the base's."
        return Problem(message=message, remedy=MORE_TIME)
    added = [name for name, versions in change.items() if not versions.base and _TEST_FILE.search(Path(name).name)]
    if added and first.attempts.keys() <= on_base.keys():
        return Problem(message=f"This change adds {added[0]}, but the report has no new test.", remedy=_LOOK)
    if not (absent := [test for test in on_base if test not in first.attempts]):
        return None
    removed: set[str] = set()
    for name, versions in change.items():
        removed.update(_words(name, versions.base) - _words(name, versions.head))
    if not (lost := [test for test in absent if removed.isdisjoint(re.findall(r"\w+", test))]):
        return None
    return Problem(
        message=f"The report lacks {len(lost)} of the base's tests that this change keeps, such as {lost[0]}.",
        remedy=_LOOK,
    )


def _words(name: str, file: Path | None) -> Counter[str]:
    if not (file and file.is_file()):
        return Counter()
    return Counter(re.findall(r"\w+", f"{name} {file.read_text(encoding='utf-8', errors='replace')}"))
