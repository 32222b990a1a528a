"""Judges a pull request's claim to have fixed a disabled test. The base has no say in this."""

from __future__ import annotations

from dataclasses import replace

from ci_alibi.model.evidence import Case
from ci_alibi.model.result import Claim, Finding
from ci_alibi.verdict import rule
from ci_alibi.verdict.assessment import Need, kind
from ci_alibi.verdict.comparison import VOID_RUNS, score
from ci_alibi.verdict.findings import MORE_TIME, tallies, unexamined

_RUNS_TO_SHOW_A_RATE = 10


def needs(case: Case) -> list[Need]:
    alone = score(case.alone.head)
    wanted = _RUNS_TO_SHOW_A_RATE if alone.failed else rule.PROOF_RUNS
    return [("alone", "head")] if alone.runs < wanted and len(case.alone.head) - alone.runs < VOID_RUNS else []


def judge(case: Case, issue: str | None) -> tuple[Claim, Finding | None]:
    failed, runs = score(case.alone.head)
    claim = Claim(test=case.test, status="holds", issue=issue, failed=failed, runs=runs)
    failure = next((attempt for attempt in [case.first, *case.alone.head] if attempt.failed), None)
    if failure:
        how = kind(case) if case.first.failed else "flaky" if failed < runs else "order-dependent"
        finding = replace(still_failing(unexamined(case.test, failure), issue), kind=how, evidence=tallies(case))
        # Unlike a failure under investigation, this one was not singled out, so the suite's run counts too.
        return replace(claim, status="fails", failed=failed + case.first.failed, runs=runs + 1), finding
    if runs >= rule.PROOF_RUNS:
        return claim, None
    void = next((attempt for attempt in case.alone.head if not attempt.passed), None)
    why = (void.note or "Alone it was skipped.") if void else f"The budget ended. {MORE_TIME}"
    reason = f"It passed {runs} of the {rule.PROOF_RUNS} runs alone that prove a fix. {why}"
    return replace(claim, status="unproven", reason=reason), None


def still_failing(finding: Finding, issue: str | None) -> Finding:
    return replace(
        finding,
        blocking=True,
        alibi=None,
        issue=issue,
        reason="This change claims to fix this disabled test, and it still fails. That blocks whatever the base does.",
        remedy="Finish the fix, or take the claim back to leave the test disabled.",
    )
