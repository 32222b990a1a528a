"""What experiments observe and verdicts weigh."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from typing import Literal

from ci_alibi.model.past import TestPast
from ci_alibi.model.result import Setting, Side

Outcome = Literal["passed", "failed", "skipped", "xfailed", "absent", "void"]
"""`absent`: that commit has no such test. `void`: the experiment went wrong and shows nothing."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    """One error of a test. A field left as None is unknown, and differs from nothing."""

    phase: str = "call"
    """`collect`, `setup`, `call`, `teardown` or `crash`. Or `stray`, for an error of a finalizer or another
    thread, which fails whichever test happens to be running."""
    message: str
    gist: str
    """The message without what changes from run to run."""
    partial: bool = False
    """The report kept only the beginning of the message."""
    exception: str | None = None
    place: tuple[str, ...] | None = None
    """The statements that led there, outermost first, without line numbers."""
    behind: tuple[str, ...] | None = None
    """What the message leaves out: the exceptions that this one wraps, loop variables and the values compared."""
    body: str | None = None
    """For a failure from a report, its traceback or output, without addresses and line numbers."""
    excerpt: str = ""
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    failures: tuple[Failure, ...] = ()
    note: str = ""
    """Why it is void or, for a failure on the base, why the run may not have tested the base."""
    recovered: bool = False
    """It failed, and then passed when the test runner retried it."""

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def crashed(self) -> bool:
        return any(failure.phase == "crash" for failure in self.failures)

    @property
    def stray(self) -> bool:
        return bool(self.failures) and all(failure.phase == "stray" for failure in self.failures)


PASSED = Attempt("passed")
LEFT_BEHIND = "which an earlier run left behind."
"""Ends the note on a run that used a file which no rerun resets."""
UNTOLD = "The test says nothing about how it failed, so the two failures cannot be compared."


@dataclass
class Trial:
    """The reruns of one test in one setting."""

    head: list[Attempt] = field(default_factory=list)
    base: list[Attempt] = field(default_factory=list)
    seconds: float = 0.0
    least: int = 1
    """The replays that confirm runs alone, however long they take."""

    def on(self, side: Side) -> list[Attempt]:
        return self.head if side == "head" else self.base

    @property
    def seconds_a_run(self) -> float:
        return self.seconds / max(len(self.head) + len(self.base), 1)


@dataclass(kw_only=True)
class Case:
    """Everything that is known about one failed test."""

    test: str
    first: Attempt
    quick_replay: bool
    """Replaying the tests before it costs little more than running it alone."""
    no_base: str | None = None
    """Why there is no base to compare with."""
    past: TestPast = field(default_factory=TestPast)
    alone: Trial = field(default_factory=Trial)
    in_order: Trial = field(default_factory=Trial)
    seconds_left: float = inf
    """Its share of what is left of the budget."""

    def trial(self, setting: Setting) -> Trial:
        return self.alone if setting == "alone" else self.in_order

    def runs_left(self, trial: Trial) -> int:
        """How many more such runs the budget pays for, up to a million."""
        return int(min(max(self.seconds_left, 0) / (trial.seconds_a_run or 1e-9), 10**6))
