"""Gathers the tests of one or more reports as their XML is parsed."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from xml.etree.ElementTree import Element

from ci_alibi.reports import folding
from ci_alibi.reports.case import Case, CaseFailure, Outcome, Place
from ci_alibi.reports.index import CaseIndex
from ci_alibi.reports.results import interpret, suite_failure
from ci_alibi.reports.suite import SEVERITY, Suite, seconds_in, whole_number

MAX_DEPTH = 100
SUITE_TAGS = ("testsuite", "testsuites")
_PASSES: Iterable[Outcome] = repeat("passed")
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
        self._place = lru_cache(1024)(Place)
        self._superseded: set[int] = set()

    def cases(self) -> list[Case]:
        return [case for case in self._cases if id(case) not in self._superseded] if self._superseded else self._cases

    def read(self, trees: Iterable[tuple[Element, bool]], *, namespaced: bool) -> None:
        """Take in the next file."""
        self._source += 1
        for root, whole in trees:
            last, depth = root, 1
            while len(last):
                last, depth = last[-1], depth + 1
            if depth > MAX_DEPTH:
                raise TooDeep
            for element in root.iter() if namespaced else ():
                element.tag = element.tag.rpartition("}")[2]
            self._drain(root, 0, 1, whole=whole)

    def _drain(self, element: Element, level: int, depth: int, *, whole: bool) -> None:
        """Deal with the finished children of a suite. Until it is whole, the parser may be inside its last."""
        if level == len(self._open):
            self._open_suite(element, depth)
        children = element[: None if whole else -1]
        del element[: len(children)]
        if children and level + 1 < len(self._open):
            self._drain(children.pop(0), level + 1, depth + 1, whole=True)
        for child in children:
            self._take(child, depth + 1)
        if whole:
            self._close_suite()
        elif len(element) and element[0].tag in SUITE_TAGS:
            self._drain(element[0], level + 1, depth + 1, whole=False)

    def _take(self, element: Element, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise TooDeep
        if element.tag in SUITE_TAGS:
            self._drain(element, len(self._open), depth, whole=True)
            return
        for child in element:
            self._take(child, depth + 1)
        suite = self._open[-1]
        if element.tag == "testcase":
            self._add_test(element)
        elif element.tag == folding.TAG:
            self._add_passes(element.get("classname", ""), element.get("names", "").split(folding.SEPARATOR))
        elif element.tag in ("failure", "error") and depth == suite.depth + 1:
            self._fail_suite(suite, suite_failure(element))
            suite.held += 1
        elif element.tag == "property" and element.get("name") == "go.version":
            suite.by_go = True

    def _enter_class(self, classname: str) -> Suite:
        suite = self._open[-1]
        if classname != suite.classname:
            suite.classname, suite.table = sys.intern(classname), suite.index.table(classname)
        return suite

    def _add_passes(self, classname: str, names: list[str]) -> None:
        suite = self._enter_class(classname)
        cases = list(map(Case, repeat(suite.classname or ""), names, _PASSES, repeat(suite.place)))
        new = dict(zip(names, cases, strict=True))
        if len(new) == len(cases) and new.keys().isdisjoint(suite.table.keys()):
            suite.table.update(new)
            self._cases += cases
            return
        for case in cases:
            self._keep(suite, case)

    def _add_test(self, element: Element) -> None:
        get = element.get
        suite = self._enter_class(get("classname", ""))
        case = Case(suite.classname or "", get("name", ""), "passed", suite.place)
        if (file := get("file")) or get("line"):
            line = whole_number(get("line", ""))
            line = line if line is None else line + suite.by_pytest  # pytest counts from 0
            case.place = self._place(file or suite.place.file, self._source, line)
        failures: tuple[CaseFailure, ...] = ()
        if len(element) or get("status"):
            case.outcome, failures = interpret(element)
            suite.held += len(failures)
            if get("status"):  # CTest's header has whole seconds only.
                suite.timed += seconds_in(element) or 0
        elif not case.name and suite.by_pytest:  # pytest names an entry only once the test has ended
            case.name, case.outcome, failures = "(interrupted)", "failed", (_INTERRUPTED,)
        if failures:
            case.add_failures(failures)
        self._keep(suite, case)

    def _keep(self, suite: Suite, case: Case) -> None:
        first = suite.table.setdefault(case.name, case)
        if first is not case and (first.file, first.line) == (case.file, case.line):
            suite.repeats.append((first, case))
        else:
            self._cases.append(case)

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
        seconds = max(seconds_in(suite.element) or inside, suite.timed)
        if self._open:
            self._open[-1].held += suite.held
            self._seconds_inside[-1] += seconds
        else:
            self.seconds += seconds

    def _fail_suite(self, suite: Suite, failure: CaseFailure) -> None:
        place = Place(suite.place.file, self._source, None, (failure,))
        self._cases.append(Case("", suite.name or "(suite)", "failed", place))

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
        kept.add_failures(tuple(failure for failure in dropped.failures if failure not in kept.failures))
        self._superseded.add(id(dropped))
        return kept
