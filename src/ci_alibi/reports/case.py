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


class Place(msgspec.Struct, frozen=True, gc=False):
    """What many tests share."""

    file: str | None = None
    source: int = 0


# A report can hold a million of these. Outside the garbage collector, and with six fields, one takes 64 bytes.
class Case(msgspec.Struct, gc=False):
    classname: str
    name: str
    outcome: Outcome
    place: Place = Place()
    line: int | None = None
    """Counted from 1."""
    failures: tuple[CaseFailure, ...] = ()
    """A flaky test's are those of its failed attempts, where the report kept them."""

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
