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


# A report can hold a million of these. Outside the garbage collector they are smaller and are never scanned.
class Case(msgspec.Struct, gc=False):
    classname: str
    name: str
    outcome: Outcome
    file: str | None = None
    line: int | None = None
    """Counted from 1."""
    source: int = 0
    """An index into `Report.files`."""
    failures: tuple[CaseFailure, ...] = ()
    """A flaky test's are those of its failed attempts, where the report kept them."""


def case_key(classname: str, name: str) -> str:
    """How a test is named when no node id is known."""
    return f"{classname}::{name}" if classname else name
