"""Repeats the tests that the change adds, although they passed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ci_alibi.experiments.compare import investigate
from ci_alibi.job.context import Job
from ci_alibi.model.evidence import Evidence
from ci_alibi.model.result import Finding
from ci_alibi.rerun.slot import Sampler
from ci_alibi.trees.base import NoBase
from ci_alibi.verdict import findings
from ci_alibi.verdict.assessment import Need
from ci_alibi.verdict.comparison import score


def repeat_new_tests(job: Job, sampler: Sampler, times: int) -> Iterator[Finding]:
    lab, notes = sampler.lab, job.ledger.notes
    if isinstance(lab.workspace.change, NoBase):
        notes.append(f"No test was repeated for being new. {lab.workspace.change}")
        return
    on_base = set(sampler.base_collection.collected or ())
    cases = [
        Evidence(test=test, first=attempt, quick_replay=False)
        for test, attempt in sampler.first.attempts.items()
        if attempt.passed and test not in on_base and (on_base or lab.base_lacks(test))
    ]

    def needs(case: Evidence) -> list[Need]:
        if not _needs_its_order(case):
            return [("alone", "head")] * (len(case.alone.head) < times)
        return [("in-order", "head")] * (len(case.in_order.head) < times)

    investigate(sampler, cases, needs)
    runs = [case.in_order.head if _needs_its_order(case) else case.alone.head for case in cases]
    if cases:
        fewest = min(score(attempts).runs for attempts in runs)
        notes.append(f"New tests: {len(cases)}, each repeated {'' if fewest >= times else 'as few as '}{fewest} times.")
    for case, attempts in zip(cases, runs, strict=True):
        if failure := next((attempt for attempt in attempts if attempt.failed), None):
            reason = "This new test passed in the suite, and failed when it was repeated."
            finding = findings.unexamined(case.test, failure, reason)
            yield replace(finding, kind="flaky", origin="introduced", evidence=findings.tallies(case))


def _needs_its_order(case: Evidence) -> bool:
    """One that has only failed alone may rely on an earlier test, which is not flakiness."""
    alone = score(case.alone.head)
    return bool(alone.failed and not alone.passed)
