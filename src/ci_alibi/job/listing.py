"""Applies the disabled lists to a run's tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.disabled.policy import Resolution
from ci_alibi.job.context import Job
from ci_alibi.model.result import Finding
from ci_alibi.runners.interface import Runner
from ci_alibi.verdict import proof, signature


def name_prefix(job: Job, names_from: Path) -> str:
    """What goes before a test's name to make it start from the top of the repository."""
    folder, home = names_from.resolve(), job.venue.home
    return "".join(f"{part}/" for part in folder.relative_to(home).parts) if folder.is_relative_to(home) else ""


def resolve(job: Job, runner: Runner, tests: Sequence[str]) -> Resolution:
    """Remembered, since each xdist worker asks, and the answer can take an import of torch."""
    if job.policy.empty:
        return Resolution(platforms=job.ledger.platforms)
    key = (runner, tuple(tests))
    if key not in job.resolutions:
        job.resolutions[key] = job.policy.resolve(
            tests, python=runner.python, env=runner.env, prefix=name_prefix(job, runner.names_from)
        )
    return job.resolutions[key]


def by_the_lists(lists: Resolution, finding: Finding) -> Finding:
    """The verdict on a failed test where the lists alone give one."""
    if entry := lists.off.get(finding.test):
        cause = signature.key(entry.source, entry.test)
        reason = f"{entry.skip_reason.rstrip('.')}."
        return replace(
            finding, blocking=False, alibi="disabled", issue=entry.issue, reason=reason, remedy="", cause=cause
        )
    if entry := lists.claimed.get(finding.test) or lists.claimed_elsewhere.get(finding.test):
        return proof.still_failing(finding, entry.issue)
    return finding
