"""The workflow's inputs, and what its first job tells the others."""

from __future__ import annotations

import msgspec

from ci_alibi.model.result import Counts


class Settings(msgspec.Struct, rename="kebab"):
    """Those of the inputs that do not go straight to the action."""

    run: str = ""
    platforms: str = ""
    python: str = ""
    artifacts: str = ""
    dispatch: str = ""
    disabled: str = ""
    rerun: str = ""
    test_timeout: str = ""
    advisory: bool = False
    retry_infrastructure: bool = False


class PlannedLeg(msgspec.Struct, omit_defaults=True):
    """A leg whose result the verdict job needs."""

    name: str
    platform: str
    unstable: str | None = None
    settled: Counts | None = None
    """The caller's own job passed with these counts, so the leg has no job here."""
    trouble: str = ""
    """Why it has neither a job nor a pass."""


class RerunRequest(msgspec.Struct):
    """Reruns that someone asked for."""

    tests: list[str]
    times: int
    commit: str = ""
    pull: int | None = None
    head_sha: str | None = None


class Plan(msgspec.Struct, omit_defaults=True):
    legs: list[PlannedLeg]
    notes: list[str] = []
    dispatch: str = ""
    """The caller's workflow file, if it takes requests."""
    request: RerunRequest | None = None
