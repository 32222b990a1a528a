"""Gathers the tests of one or more reports from their XML events."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from xml.etree.ElementTree import Element

from ci_alibi.reports.case import Case, CaseFailure, Place
from ci_alibi.reports.index import CaseIndex
from ci_alibi.reports.results import interpret, suite_failure
from ci_alibi.reports.suite import SEVERITY, Suite, whole_number
from ci_alibi.reports.xmlstream import Event

MAX_DEPTH = 100
SUITE_TAGS = ("testsuite", "testsuites")
_INTERRUPTED = CaseFailure("error", message="pytest was stopped in the middle of a test, so later tests did not run.")


class TooDeep(Exception):
    """Elements are nested more than MAX_DEPTH deep."""


class Reader:
    def __init__(self) -> None:
        self.started: float | None = None
        self.hostname: str | None = None
        self.seconds = 0.0
        self._cases: list[Case] = []
        self._source = -1
        self._open: list[Suite] = []
        self._seconds_inside: list[float] = []
        self._first_seen: dict[tuple[tuple[str, ...], str], CaseIndex] = {}
        self._place = cache(Place)
        self._superseded: set[int] = set()

    def cases(self) -> list[Case]:
        return [case for case in self._cases if id(case) not in self._superseded] if self._superseded else self._cases

    def read(self, batches: Iterable[Iterable[Event]]) -> None:
        """Take in the next file."""
        self._source += 1
        depth = 0
        for batch in batches:
            for event, element in batch:
                if event == "start":
                    depth += 1
                    if depth > MAX_DEPTH:
                        raise TooDeep
                    if element.tag in SUITE_TAGS:
                        self._open_suite(element, depth)
                    continue
                if element.tag == "testcase":
                    self._add_test(element)
                else:
                    self._close(element, depth)
                depth -= 1
            for suite in self._open:
                del suite.element[:]

    def _add_test(self, element: Element) -> None:
        suite = self._open[-1]
        get = element.get
        if (classname := get("classname", "")) != suite.classname:
            suite.classname, suite.table = sys.intern(classname), suite.index.table(classname)
        case = Case(suite.classname or "", get("name", ""), "passed", suite.place)
        if len(element) or get("status"):
            case.outcome, case.failures = interpret(element)
            suite.held += len(case.failures)
        elif not case.name and suite.by_pytest:  # pytest names an entry only once the test has ended
            case.name, case.outcome, case.failures = "(interrupted)", "failed", (_INTERRUPTED,)
        if file := get("file"):
            case.place = self._place(file, self._source)
        if (line := get("line")) and (number := whole_number(line)) is not None:
            case.line = number + suite.by_pytest  # pytest counts from 0
        first = suite.table.setdefault(case.name, case)
        if first is not case and (first.file, first.line) == (case.file, case.line):
            suite.repeats.append((first, case))
        else:
            self._cases.append(case)

    def _close(self, element: Element, depth: int) -> None:
        suite = self._open[-1]
        if element is suite.element:
            self._close_suite()
        elif element.tag in ("failure", "error") and depth == suite.depth + 1:
            self._fail_suite(suite, suite_failure(element))
            suite.held += 1
        elif element.tag == "property" and element.get("name") == "go.version":
            suite.by_go = True

    def _open_suite(self, element: Element, depth: int) -> None:
        suite = Suite(element, self._open[-1] if self._open else None, depth, self._source)
        self._open.append(suite)
        self._seconds_inside.append(0.0)
        self.hostname = self.hostname or suite.hostname or None
        if (started := suite.started()) is not None:
            self.started = min(started, self.started or started)

    def _close_suite(self) -> None:
        suite = self._open.pop()
        suite.settle_repeats()
        suite.index.pack()
        if failure := suite.unlisted_failure():
            self._fail_suite(suite, failure)
            suite.held += 1
        self._merge_with_earlier_files(suite)
        inside = self._seconds_inside.pop()
        seconds = suite.seconds() or inside
        if self._open:
            self._open[-1].held += suite.held
            self._seconds_inside[-1] += seconds
        else:
            self.seconds += seconds

    def _fail_suite(self, suite: Suite, failure: CaseFailure) -> None:
        self._cases.append(Case("", suite.name or "(suite)", "failed", suite.place, None, (failure,)))

    def _merge_with_earlier_files(self, suite: Suite) -> None:
        """A test in two files is one test with the worse outcome: nothing shows that the second was a retry."""
        known = self._first_seen.setdefault((suite.path, suite.hostname), suite.index)
        if known is suite.index:
            return
        for case in suite.index:
            table = known.table(case.classname)
            earlier = table.setdefault(case.name, case)
            if earlier.source != case.source and earlier.file == case.file:
                table[case.name] = self._keep_worse(earlier, case)

    def _keep_worse(self, earlier: Case, later: Case) -> Case:
        kept, dropped = (later, earlier) if SEVERITY[later.outcome] > SEVERITY[earlier.outcome] else (earlier, later)
        kept.failures += tuple(failure for failure in dropped.failures if failure not in kept.failures)
        self._superseded.add(id(dropped))
        return kept
