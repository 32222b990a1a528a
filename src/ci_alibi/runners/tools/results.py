"""What a runner's module makes of its output."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SEVERITY = {"skipped": 0, "xfailed": 1, "passed": 2, "failed": 3}


@dataclass(frozen=True)
class Error:
    message: str
    """Empty if the runner says no more than that the test failed. Two such failures are not known to be alike."""
    phase: str = "call"
    exception: str | None = None
    frames: Sequence[tuple[str, int]] = ()
    """Files and lines, outermost first."""
    label: str = ""
    """How it ended, as in "Timeout". Alone that is no signature."""
    remark: str = ""
    """Shown after the message, and not compared."""


@dataclass
class Result:
    outcome: str
    seconds: float = 0.0
    errors: list[Error] = field(default_factory=list)
    """If the runner retried it, those of the first attempt."""
    recovered: bool = False
    """It failed, and then passed on the runner's own retry."""


@dataclass
class Results:
    status: int = 0
    """The runner's exit status."""
    tests: dict[str, Result] = field(default_factory=dict)
    """In the order in which they ran."""
    groups: dict[str, list[Error]] = field(default_factory=dict)
    """The units, and groups of tests within them, each with what failed in it outside its tests."""
    trouble: str = ""
    """What else failed the run."""
    gates: list[str] = field(default_factory=list)
    """Checks whose outcome a failing test hides. The run is then repeated, with `Task.expected`."""
    finished: bool = True

    def add(self, test: str, outcome: str, seconds: float = 0.0, errors: Sequence[Error] = ()) -> None:
        """Tests that share a name are one test, which fails in all of their ways.

        `outcome` is the last attempt's, so a test that has errors and did not fail has recovered.
        """
        known = self.tests.setdefault(test, Result(outcome))
        if outcome == "failed" or errors:
            known.recovered = outcome != "failed" and (known.recovered or not known.errors)
            outcome = "failed"
        known.outcome = max(known.outcome, outcome, key=_SEVERITY.__getitem__)
        known.seconds += seconds
        known.errors += errors or [Error("")] * (outcome == "failed")

    def group(self, name: str, errors: Sequence[Error] = ()) -> None:
        self.groups.setdefault(name, []).extend(errors)

    @property
    def failed(self) -> bool:
        return any(self.groups.values()) or any(each.errors for each in self.tests.values())


def plain(text: str) -> str:
    return _COLOUR.sub("", text).replace("\r\n", "\n")


def first_json(output: str) -> dict[str, Any]:
    """The indented object in a command's output, among whatever warnings it printed."""
    return dict(json.JSONDecoder().raw_decode(output, output.index("{\n"))[0]) if "{\n" in output else {}
