"""One test as a report tells of it."""

from __future__ import annotations

from typing import Literal

import msgspec

Outcome = Literal["passed", "failed", "flaky", "skipped"]


class CaseFailure(msgspec.Struct, frozen=True, gc=False):
    tag: Literal["failure", "error"]
    type: str = ""
    message: str = ""
    text: str = ""
    file: str | None = None
    line: int | None = None


class Place(msgspec.Struct, frozen=True, gc=False):
    """What most tests share with many others, and a few have to themselves."""

    file: str | None = None
    source: int = 0
    line: int | None = None
    failures: tuple[CaseFailure, ...] = ()


# A report can hold a million of these. Outside the garbage collector, and with four fields, one takes 48 bytes.
class Case(msgspec.Struct, gc=False):
    classname: str
    name: str
    outcome: Outcome
    place: Place = Place()

    @property
    def line(self) -> int | None:
        """Counted from 1."""
        return self.place.line

    @property
    def failures(self) -> tuple[CaseFailure, ...]:
        """A flaky test's are those of its failed attempts, where the report kept them."""
        return self.place.failures

    def add_failures(self, failures: tuple[CaseFailure, ...]) -> None:
        self.place = Place(self.file, self.source, self.line, self.failures + failures)

    @property
    def file(self) -> str | None:
        return self.place.file

    @property
    def source(self) -> int:
        """An index into `Report.files`."""
        return self.place.source


def case_key(classname: str, name: str) -> str:
    """How a test is named when no node id is known."""
    return f"{classname}::{name}" if classname else name
