"""One `<testsuite>`: its header, and what it means when a name comes up in it twice."""

from __future__ import annotations

import math
from collections import Counter
from datetime import datetime
from xml.etree.ElementTree import Element

from ci_alibi.reports.case import Case, CaseFailure, Outcome, Place
from ci_alibi.reports.index import CaseIndex

SEVERITY: dict[Outcome, int] = {"skipped": 0, "passed": 1, "flaky": 2, "failed": 3}


class Suite:
    def __init__(self, element: Element, parent: Suite | None, depth: int, source: int) -> None:
        self.element = element
        self.depth = depth
        self.name = element.get("name", "")
        self.hostname: str = element.get("hostname") or (parent.hostname if parent else "")
        self.place: Place = Place(element.get("file") or (parent.place.file if parent else None), source)
        self.path: tuple[str, ...] = (*(parent.path if parent else ()), self.name)
        self.by_pytest: bool = self.name in ("pytest", "pytest tests") or bool(parent and parent.by_pytest)
        self.by_go = False
        self.index = CaseIndex()
        self.classname: str | None = None
        """That of the latest test. `table` holds that class's tests."""
        self.table: dict[str, Case] = {}
        self.repeats: list[tuple[Case, Case]] = []
        """The first entry of a test, and a later one."""
        self.timed = 0.0
        self.held = 0
        """Failures and errors, nested suites' included."""

    def settle_repeats(self) -> None:
        """Fold each repeated entry into the first. A pass undoes a failure only where it is surely a retry."""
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
            elif SEVERITY[later.outcome] > SEVERITY[first.outcome]:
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
        if counted <= self.held or (self.held and not self.by_pytest):
            return None
        message = f"The report's header counts {counted} failures and errors, but its tests show {self.held}."
        return CaseFailure("error", message=message)

    def started(self) -> float | None:
        try:
            moment = datetime.fromisoformat(self.element.get("timestamp", ""))
            return moment.timestamp() if moment.year > 1970 else None  # Go and Jest write a zero for "never"
        except (ValueError, OverflowError, OSError):
            return None

    def _count(self, attribute: str) -> int:
        return whole_number(self.element.get(attribute, "")) or 0


def whole_number(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        return None


def seconds_in(element: Element) -> float | None:
    text = element.get("time", "")
    grouping = "," if text.rfind(".") > text.rfind(",") else "."
    try:
        seconds = float(text.replace(grouping, "").replace(",", "."))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
