"""The first run, in the one form that `alibi run`, `alibi triage` and `--rerun` all give it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ci_alibi.disabled.policy import Resolution
from ci_alibi.model.evidence import NotRerun
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Problem

if TYPE_CHECKING:
    from ci_alibi.rerun.launcher import Launcher


@dataclass(frozen=True, kw_only=True)
class FirstRun:
    """One start of a test runner, as Alibi saw it or as a report tells of it."""

    recording: Recording
    lists: Resolution
    launcher: Launcher | NotRerun
    """What reruns its tests, or why nothing can."""
    status: int | None = None
    """The runner's own exit status, if it has exited and that is known."""
    rest_comes_later: bool = False
    """The whole command will be run again, which accounts for what this run left unseen."""
    on_failed_gate: Callable[[Problem], None] | None = None
    """Takes the problem of a gate that has no alibi, where the command may expect that failure."""
    seems_new: frozenset[str] = frozenset()
    """Of a report's tests that passed on a retry, those that the change seems to add."""
    namesakes: frozenset[str] = frozenset()
    """The names that a report gives to several tests, such as one test in two browsers."""


@dataclass(frozen=True)
class Excused:
    """The failures that another run of the same tests should expect."""

    expected: frozenset[str] = frozenset()
    """Tests and gates."""
    fatal: frozenset[str] = frozenset()
    """Tests that crash and files that do not load. They are left out."""
    fatal_files: frozenset[str] = frozenset()
