"""Finds a JUnit report's tests among those that pytest collects, by naming each as pytest's report would."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.model.evidence import PASSED, Attempt, Failure
from ci_alibi.model.recording import Recording
from ci_alibi.reports.case import Case
from ci_alibi.runners.pytest.failures import Translator, is_summary

_XDIST_GROUP = re.compile(r"@[^]:/]*$")
_UNTOLD = Failure(message="The report does not say how it failed.", gist="", partial=True)


def report_name(node_id: str) -> tuple[str, str]:
    """The `classname` and `name` under which pytest reports a test."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    *scope, name = [path.removesuffix(".py").replace("/", "."), *names]
    return ".".join(scope), name + bracket + parameters


class Names:
    def __init__(self, node_ids: Iterable[str]) -> None:
        self._ids: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node_id in dict.fromkeys(node_ids):
            self._ids[report_name(node_id)].append(node_id)

    def find(self, case: Case) -> list[str]:
        """Several where the report cannot tell them apart, as with `a.b/c.py` and `a/b/c.py`."""
        for name in (case.name, _XDIST_GROUP.sub("", case.name)):
            if found := self._ids.get((case.classname, name)):
                return found
        return []


def as_recorded(
    cases: Sequence[Case], collection: Recording, prefix: str, translator: Translator, cwd: Path
) -> tuple[Recording, list[Case]]:
    """The report as the probe would have recorded it, and the cases that this pytest does not know."""
    names = Names([*(collection.collected or ()), *collection.attempts, *collection.loaded])
    recording = replace(collection, attempts={}, final={}, seconds={}, orders=[[]])
    runnable = set(collection.collected or ())
    unknown = []
    for case in cases:
        found = names.find(_without_prefix(case, prefix))
        if not found:
            unknown.append(case)
        for test in found:
            if test in runnable and test not in recording.attempts:
                recording.orders[0].append(test)
            if recording.final.get(test) != "failed" and (
                case.outcome in ("failed", "flaky") or test not in recording.final
            ):
                recording.attempts[test] = first_attempt(case, translator, cwd)
                recording.final[test] = "passed" if case.outcome == "flaky" else case.outcome
    ran = set(recording.orders[0])
    in_order = recording.orders[0] == [test for test in collection.collected or () if test in ran]
    recording.shuffled |= not (in_order or recording.distributed)
    return recording, unknown


def _without_prefix(case: Case, prefix: str) -> Case:
    if not prefix:
        return case
    return Case(case.classname.removeprefix(prefix).removeprefix("."), case.name, case.outcome)


def first_attempt(case: Case, translator: Translator, cwd: Path) -> Attempt:
    if case.outcome in ("passed", "skipped"):
        return PASSED if case.outcome == "passed" else Attempt("skipped")
    told = [each for each in case.failures if not is_summary(each.message)] or case.failures
    failures = [translator.from_report(each, cwd) for each in told] or [_UNTOLD]
    if case.file and not failures[0].file:
        failures[0] = replace(failures[0], file=translator.locate(str(cwd / case.file)), line=case.line)
    return Attempt("failed", tuple(failures))
