"""What is known of a commit besides its test results: jobs that failed otherwise, pending ones, reruns on demand."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# The keys of two jobs of the reusable workflow, and the name under which GitHub shows the second.
LEG, GATE = "alibi-leg", "alibi-verdict"
GATE_NAME = "Alibi verdict"


@dataclass(frozen=True, kw_only=True)
class Check:
    """A job, or an entry of an outside CI, that failed without a test to blame."""

    name: str
    kind: str = ""
    """Such as `build`, `lint` or `cancelled`. Empty if no pattern tells."""
    infrastructure: bool = False
    step: str = ""
    lines: tuple[str, ...] = ()
    alibi: Literal["broken-on-base", "unstable"] | None = None
    reason: str = ""
    issue: str | None = None
    url: str | None = None
    run_id: int = 0
    job_id: int = 0


@dataclass(frozen=True, kw_only=True)
class Survey:
    taken: int = 0
    """When, in seconds by GitHub's clock. 0 if GitHub was not asked."""
    checks: tuple[Check, ...] = ()
    pending: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PassCount:
    """One test on one platform, in a run that someone asked for."""

    test: str
    job: str
    passed: int
    runs: int
    run_id: int = 0
    attempt: int = 1
    url: str | None = None
