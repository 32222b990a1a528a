"""What the parts of a job share."""

from __future__ import annotations

from dataclasses import dataclass, field

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.policy import Policy, Resolution
from ci_alibi.job.result_writer import ResultWriter
from ci_alibi.model.result import Claim
from ci_alibi.trees.config import JobConfig


@dataclass
class Excused:
    """The failures that another run of the same tests should expect."""

    expected: set[str] = field(default_factory=set)
    fatal: set[str] = field(default_factory=set)
    """Tests that crash and files that do not load. They are left out."""
    fatal_files: set[str] = field(default_factory=set)


@dataclass
class Job:
    venue: JobConfig
    policy: Policy
    ledger: ResultWriter
    excused: Excused = field(default_factory=Excused)
    resolutions: dict[object, Resolution] = field(default_factory=dict)
    _matched: set[Entry] = field(default_factory=set)
    _to_prove: dict[str, Entry] = field(default_factory=dict)

    @property
    def promises_gpu(self) -> bool:
        return not {"cuda", "rocm"}.isdisjoint(self.ledger.platforms)

    @property
    def examines_green_runs(self) -> bool:
        return bool(self.venue.repeat_new or self.promises_gpu or self.policy.claimed_entries)

    def take_note(self, resolution: Resolution) -> None:
        """Record what the lists mean here, including the claims that no run on this platform can prove."""
        ledger = self.ledger
        ledger.platforms = resolution.platforms
        ledger.notes += resolution.notes
        ledger.disabled.update(resolution.off)
        self._matched.update(resolution.claimed.values(), resolution.claimed_elsewhere.values())
        self._to_prove |= resolution.claimed
        for test, entry in resolution.claimed_elsewhere.items():
            self.unproven(test, entry, f"Only a job on {' or '.join(entry.platforms)} can prove it.", blocking=False)

    def unproven(self, test: str, entry: Entry, reason: str, *, blocking: bool) -> None:
        claim = Claim(test=test, status="unproven", issue=entry.issue, reason=reason, blocking=blocking)
        self.ledger.claims.setdefault(test, claim)

    def close_claims(self) -> None:
        for test, entry in self._to_prove.items():
            self.unproven(test, entry, "The command collected it and did not run it.", blocking=True)
        spoken_for = {name for entry in self._matched for name in (entry.test, entry.issue)} - {None}
        for entry in self.policy.claimed_entries:
            if not {entry.test, entry.issue} & spoken_for:
                self.unproven(entry.test, entry, "No test of this job has that name.", blocking=False)
