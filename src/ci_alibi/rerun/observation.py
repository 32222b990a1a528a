"""What one rerun showed of each test."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ci_alibi.model.evidence import PASSED, Attempt, Doubt
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side


@dataclass(frozen=True, kw_only=True)
class Observation:
    side: Side
    recording: Recording
    status: int | None = None
    """None if the run never started, or was stopped."""
    trouble: str = ""
    """What kept it from a normal end."""
    doubt: Doubt | None = None
    """Why it may not have tested the commit that it was meant to."""
    seconds: float = 0.0
    forked: bool = False

    def attempt(self, test: str) -> Attempt:
        recording = self.recording
        found = recording.attempts.get(test) or (PASSED if test in recording.loaded else None)
        if found is None:
            return self._not_run(test)
        if found.failed and recording.final.get(test) == "passed":
            found = replace(found, recovered=True)
        if self.doubt and self.side == "base" and found.failed:
            return replace(found, doubt=self.doubt)
        if self.doubt and self.side == "head" and found.passed:
            return Attempt("invalid", doubt=self.doubt)
        return found

    def _not_run(self, test: str) -> Attempt:
        recording = self.recording
        for name, attempt in recording.attempts.items():
            if name == "." or test.startswith((f"{name}::", f"{name}/")):
                if attempt.failed:
                    error = attempt.failures[0].message.rpartition("\n")[2]
                    return Attempt(
                        "invalid", doubt=Doubt("incomplete", f"On the {self.side}, {name} does not load: {error}")
                    )
                return Attempt("skipped")
        if recording.collected is not None and test not in recording.collected and recording.ending:
            return Attempt("absent")
        return Attempt(
            "invalid", doubt=Doubt("incomplete", f"The run on the {self.side} ended early. {self.trouble}".strip())
        )
