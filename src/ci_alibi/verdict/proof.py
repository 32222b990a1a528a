"""Judges a pull request's claim to have fixed a disabled test. No failure on the base excuses one here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.result import Claim, Finding
from ci_alibi.verdict import rule
from ci_alibi.verdict.assessment import Need, kind
from ci_alibi.verdict.comparison import cannot_finish, score
from ci_alibi.verdict.findings import more_time, tallies, unexamined

_RUNS_TO_SHOW_A_RATE = 10
_TAKE_BACK = "Finish the fix, or take the claim back to leave the test disabled."
_PROVES_NOTHING = {
    "xfailed": "It failed, under a mark that expects a failure.",
    "skipped": "It was skipped.",
    "absent": "A run alone did not find it.",
}


def needs(evidence: Evidence) -> list[Need]:
    alone, runs = score(evidence.alone.head), len(evidence.alone.head)
    if evidence.first.outcome in _PROVES_NOTHING and not runs:
        return [("alone", "head"), ("alone", "base")]
    if _first_gap(evidence):
        return []
    missing = (_RUNS_TO_SHOW_A_RATE if alone.failed else rule.PROOF_RUNS) - runs
    return [("alone", "head")] if missing > 0 and not cannot_finish(evidence, evidence.alone, missing) else []


def _marked_as_on_base(evidence: Evidence, outcome: str) -> bool:
    """The test was skipped, or expected to fail, before this change too."""
    return all(runs and runs[0].outcome == outcome for runs in (evidence.alone.head, evidence.alone.base))


def _first_gap(evidence: Evidence) -> Attempt | None:
    """A run that neither passed nor failed may hide a failure, so one ends the proof."""
    if _marked_as_on_base(evidence, "xfailed"):
        return next((each for each in evidence.alone.head if each.outcome not in ("passed", "failed", "xfailed")), None)
    runs = [*evidence.alone.head, evidence.first]  # A report does not tell a skip from an expected failure.
    return next((each for each in runs if not (each.passed or each.failed)), None)


def claim(evidence: Evidence) -> Claim:
    """What the runs make of the claim. One that fails blocks through its test's finding."""
    failed, runs = score(evidence.alone.head)
    issue = evidence.listed.issue if evidence.listed else None
    holds = Claim(test=evidence.test, status="holds", issue=issue, failed=failed, runs=runs)
    if failed or evidence.first.failed:
        # Unlike a failure under investigation, this one was not singled out, so the suite's run counts too.
        return replace(holds, status="fails", failed=failed + evidence.first.failed, runs=runs + 1)
    if _marked_as_on_base(evidence, "skipped"):
        return replace(holds, status="unproven", reason="This job skips it, and does so on the base too.")
    if gap := _first_gap(evidence):
        why = f"A run alone does not count. {gap.doubt.text}" if gap.doubt else _PROVES_NOTHING[gap.outcome]
        reason = f"{why} {_TAKE_BACK}"
    elif (missing := rule.PROOF_RUNS - len(evidence.alone.head)) > 0:
        reason = (
            f"Not settled within the budget. It passed {runs} of the {rule.PROOF_RUNS} runs alone that prove a fix. "
            f"{more_time(evidence.alone, missing)}"
        )
    elif runs < len(evidence.alone.head):
        reason = "It is expected to fail, here and on the base, and it does. No run was red, but none proves a fix."
        return replace(holds, status="unproven", reason=reason)
    else:
        return holds
    return replace(holds, status="unproven", reason=reason, blocking=True)


def not_tried(test: str, issue: str | None, reason: str) -> Claim:
    """This job had to prove the claim, and could not run the test."""
    return Claim(test=test, status="unproven", issue=issue, reason=reason, blocking=True)


def for_another_job(test: str, issue: str | None, platforms: Sequence[str] = ()) -> Claim:
    """The test is off only on other `platforms`, or this job lacks it."""
    reason = "No test of this job has that name."
    if platforms:
        reason = f"It is disabled only on {' and '.join(platforms)}, so only a job there can prove the fix."
    return Claim(test=test, status="unproven", issue=issue, reason=reason)


def failed_proof(evidence: Evidence, failure: Attempt) -> Finding:
    how = (
        kind(evidence) if evidence.first.failed else "flaky" if score(evidence.alone.head).passed else "order-dependent"
    )
    return replace(unexamined(evidence.test, failure), kind=how, evidence=tallies(evidence))


def still_failing(finding: Finding, issue: str | None) -> Finding:
    return replace(
        finding,
        blocking=True,
        alibi=None,
        issue=issue,
        reason="This change claims to fix this disabled test, and it still fails. That blocks whatever the base does.",
        remedy=_TAKE_BACK,
    )
