"""Gathers what a job finds, and keeps the result file true at every moment."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Claim, Counts, Finding, Problem, Rerun, Result
from ci_alibi.system.masking import masked
from ci_alibi.system.result_file import write_json


class ResultWriter:
    def __init__(self, blank: Result, path: Path | None) -> None:
        self._blank = blank
        self._path = path
        self._start = time.monotonic()
        self._outcomes: dict[str, str] = {}
        self.job = blank.job
        self.workflow = blank.github.workflow if blank.github else None
        self.base = blank.base
        self.platforms = blank.platforms
        self.list_changes = blank.list_changes
        self.counts = Counts()
        self.findings: dict[str, Finding] = {}
        self.pending: dict[str, Finding] = {}
        """Failures that are still under investigation. They block."""
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.claims: dict[str, Claim] = {}
        self.reruns: list[Rerun] = []
        self.disabled: set[str] = set()

    def count(self, first_run: Recording) -> None:
        for test, attempt in first_run.attempts.items():
            ended = first_run.final.get(test, "failed")
            outcome = "flaky" if attempt.failed and ended == "passed" else ended
            if self._outcomes.get(test) != "failed":
                self._outcomes[test] = outcome
        tally = Counter(self._outcomes.values())
        skipped = tally["skipped"] + tally["xfailed"]
        self.counts = Counts(tests=len(self._outcomes), failed=tally["failed"], flaky=tally["flaky"], skipped=skipped)

    def suspect(self, findings: Iterable[Finding]) -> None:
        self.pending.update({finding.test: finding for finding in findings})
        self.save()

    def decide(self, finding: Finding) -> None:
        """A command can run one test twice, in two configurations. Then the worse verdict stands."""
        self.pending.pop(finding.test, None)
        earlier = self.findings.get(finding.test)
        if earlier is None or not earlier.blocking:
            self.findings[finding.test] = finding

    def amend(self, old: Finding, new: Finding) -> None:
        if self.findings.get(old.test) == old:
            self.findings[old.test] = new

    @property
    def blocking(self) -> bool:
        unproven = any(claim.blocking for claim in self.claims.values())
        return bool(self.problems or unproven or any(finding.blocking for finding in self.findings.values()))

    def save(self, *, complete: bool = False) -> Result:
        result = replace(
            self._blank,
            base=self.base,
            platforms=self.platforms,
            blocking=self.blocking or bool(self.pending) or not complete,
            complete=complete,
            counts=self.counts,
            findings=tuple((self.findings | self.pending).values()),
            problems=tuple(dict.fromkeys(self.problems)),
            notes=tuple(dict.fromkeys(self.notes)),
            disabled=len(self.disabled),
            list_changes=self.list_changes,
            claims=tuple(self.claims.values()),
            reruns=tuple(self.reruns),
            seconds=round(time.monotonic() - self._start, 2),
        )
        result = masked(result)
        if self._path:
            write_json(result, self._path)
        return result
