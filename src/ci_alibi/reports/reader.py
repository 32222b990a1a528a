"""Gathers the tests of one or more reports as their XML is parsed."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from xml.etree.ElementTree import Element

from ci_alibi.reports.case import Case, CaseFailure, Outcome, Place
from ci_alibi.reports.results import interpret, suite_failure

MAX_DEPTH = 100
SUITE_TAGS = ("testsuite", "testsuites")
_INTERRUPTED = CaseFailure("error", message="pytest was stopped in the middle of a test, so later tests did not run.")
_SEVERITY: dict[Outcome, int] = {"skipped": 0, "passed": 1, "flaky": 2, "failed": 3}


class TooDeep(Exception):
    """Elements are nested more than MAX_DEPTH deep."""


class Reader:
    def __init__(self) -> None:
        self.started: float | None = None
        self.hostname: str | None = None
        self.xfailed: set[tuple[str, str]] = set()
        self.seconds = 0.0
        self._cases: list[Case] = []
        self._source = -1
        self._open: list[_Suite] = []
        self._seconds_inside: list[float] = []
        self._first_seen: dict[tuple[tuple[str, ...], str], _CaseIndex] = {}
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
            if child.tag == "testcase" and not len(child) and depth < MAX_DEPTH:  # nearly every element
                self._add_test(child)
            else:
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
        elif element.tag in ("failure", "error") and depth == suite.depth + 1:
            self._fail_suite(suite, suite_failure(element))
            suite.failures += 1
        elif element.tag == "property" and element.get("name") == "go.version":
            suite.by_go = True

    def _add_test(self, element: Element) -> None:
        attributes, suite = element.attrib, self._open[-1]
        if (classname := attributes.get("classname", "")) != suite.classname:
            suite.classname, suite.table = sys.intern(classname), suite.index.table(classname)
        name = attributes.get("name", "")
        case = Case(suite.classname or "", name, "passed", suite.place)
        if "file" in attributes or "line" in attributes:
            line = _whole_number(attributes.get("line", ""))
            line = line if line is None else line + suite.by_pytest  # pytest counts from 0
            case.place = self._place(attributes.get("file") or suite.place.file, self._source, line)
        if len(element) or attributes.get("status"):
            case.outcome, failures = interpret(element)
            if case.outcome == "skipped" and element.find("skipped[@type='pytest.xfail']") is not None:
                self.xfailed.add((case.classname, name))
            suite.failures += len(failures)
            if failures:
                case.add_failures(failures)
            if attributes.get("status"):  # CTest's header has whole seconds only.
                suite.timed += _seconds_in(element) or 0
        elif not name and suite.by_pytest:  # pytest names an entry only once the test has ended
            case.name, case.outcome = "(interrupted)", "failed"
            case.add_failures((_INTERRUPTED,))
        first = suite.table.setdefault(case.name, case)
        if first is not case and (first.file, first.line) == (case.file, case.line):
            suite.repeats.append((first, case))
        else:
            self._cases.append(case)

    def _open_suite(self, element: Element, depth: int) -> None:
        suite = _Suite(element, self._open[-1] if self._open else None, depth, self._source)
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
            suite.failures += 1
        self._merge_with_earlier_files(suite)
        inside = self._seconds_inside.pop()
        seconds = max(_seconds_in(suite.element) or inside, suite.timed)
        if self._open:
            self._open[-1].failures += suite.failures
            self._seconds_inside[-1] += seconds
        else:
            self.seconds += seconds

    def _fail_suite(self, suite: _Suite, failure: CaseFailure) -> None:
        place = Place(suite.place.file, self._source, None, (failure,))
        self._cases.append(Case("", suite.name or "(suite)", "failed", place))

    def _merge_with_earlier_files(self, suite: _Suite) -> None:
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
        kept, dropped = (later, earlier) if _SEVERITY[later.outcome] > _SEVERITY[earlier.outcome] else (earlier, later)
        kept.add_failures(tuple(failure for failure in dropped.failures if failure not in kept.failures))
        self._superseded.add(id(dropped))
        return kept


class _Suite:
    """One `<testsuite>`: its header, and what it means when a name comes up in it twice."""

    def __init__(self, element: Element, parent: _Suite | None, depth: int, source: int) -> None:
        self.element = element
        self.depth = depth
        self.name = element.get("name", "")
        self.hostname: str = element.get("hostname") or (parent.hostname if parent else "")
        self.place: Place = Place(element.get("file") or (parent.place.file if parent else None), source)
        self.path: tuple[str, ...] = (*(parent.path if parent else ()), self.name)
        self.by_pytest: bool = self.name in ("pytest", "pytest tests") or bool(parent and parent.by_pytest)
        self.by_go = False
        self.index = _CaseIndex()
        self.classname: str | None = None
        """That of the latest test. `table` holds that class's tests."""
        self.table: dict[str, Case] = {}
        self.repeats: list[tuple[Case, Case]] = []
        """The first entry of a test, and a later one."""
        self.timed = 0.0
        self.failures = 0
        """Failures and errors, nested suites' included."""

    def settle_repeats(self) -> None:
        """Merge each repeated entry into the first. A pass undoes a failure only where it is surely a retry."""
        if not self.repeats:
            return
        firsts = list(self.index)
        hidden_retries = self.by_pytest and self._has_uncounted_passes(firsts)
        names_are_unique = self.by_go or self._count("tests") == len(firsts)
        for first, later in self.repeats:
            retry = not self.by_pytest and (names_are_unique or (first.file is not None and first.line is not None))
            was_retried = retry if first.outcome == "failed" else hidden_retries and first.outcome == "passed"
            if was_retried and later.outcome == "passed":
                first.outcome = "flaky"
            elif _SEVERITY[later.outcome] > _SEVERITY[first.outcome]:
                first.outcome = later.outcome
            first.add_failures(later.failures)
        self.repeats.clear()

    def _has_uncounted_passes(self, firsts: list[Case]) -> bool:
        """pytest-rerunfailures writes a failed attempt as an empty entry, and leaves it out of the header."""
        outcomes = Counter(case.outcome for case in firsts) + Counter(later.outcome for _, later in self.repeats)
        counted = self._count("tests") - self._count("failures") - self._count("errors") - self._count("skipped")
        return outcomes["passed"] > counted

    def unlisted_failure(self) -> CaseFailure | None:
        """A failure that only the header knows of. Other runners' headers count too loosely to compare exactly."""
        counted = self._count("failures") + self._count("errors")
        if counted <= self.failures or (self.failures and not self.by_pytest):
            return None
        message = f"The report's header counts {counted} failures and errors, but its tests show {self.failures}."
        return CaseFailure("error", message=message)

    def started(self) -> float | None:
        try:
            moment = datetime.fromisoformat(self.element.get("timestamp", ""))
            return moment.timestamp() if moment.year > 1970 else None  # Go and Jest write a zero for "never"
        except (ValueError, OverflowError, OSError):
            return None

    def _count(self, attribute: str) -> int:
        return _whole_number(self.element.get(attribute, "")) or 0


def _whole_number(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        return None


def _seconds_in(element: Element) -> float | None:
    text = element.get("time", "")
    grouping = "," if text.rfind(".") > text.rfind(",") else "."
    try:
        seconds = float(text.replace(grouping, "").replace(",", "."))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None


class _CaseIndex:
    """A suite's tests by class and name, to notice one that comes up twice.

    A class's tests mostly come in one stretch. After it they are kept in a tuple, a third of a table's size.
    """

    def __init__(self) -> None:
        self._classes: dict[str, dict[str, Case] | tuple[Case, ...]] = {}
        self._newest: str | None = None

    def table(self, classname: str) -> dict[str, Case]:
        """The class's tests by name, to read and add to until the next call."""
        found = self._classes.get(classname)
        if isinstance(found, dict):
            return found
        if found is None:
            self.pack()
            self._newest = classname
        table = self._classes[classname] = {case.name: case for case in found or ()}
        return table

    def pack(self) -> None:
        """Shrink the newest class's table. Only once for each class, since classes may take turns."""
        if self._newest is not None and isinstance(table := self._classes[self._newest], dict):
            self._classes[self._newest] = tuple(table.values())
        self._newest = None

    def __iter__(self) -> Iterator[Case]:
        for cases in self._classes.values():
            yield from cases.values() if isinstance(cases, dict) else cases
