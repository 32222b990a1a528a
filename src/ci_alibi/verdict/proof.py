"""Judges a pull request's claim to have fixed a disabled test. No failure on the base excuses one here."""

from __future__ import annotations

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


def needs(case: Evidence) -> list[Need]:
    alone, runs = score(case.alone.head), len(case.alone.head)
    if case.first.outcome in _PROVES_NOTHING and not runs:
        return [("alone", "head"), ("alone", "base")]
    if _first_gap(case):
        return []
    missing = (_RUNS_TO_SHOW_A_RATE if alone.failed else rule.PROOF_RUNS) - runs
    return [("alone", "head")] if missing > 0 and not cannot_finish(case, case.alone, missing) else []


def _marked_as_on_base(case: Evidence, outcome: str) -> bool:
    """The test was skipped, or expected to fail, before this change too."""
    return all(runs and runs[0].outcome == outcome for runs in (case.alone.head, case.alone.base))


def _first_gap(case: Evidence) -> Attempt | None:
    """A run that neither passed nor failed may hide a failure, so one ends the proof."""
    if _marked_as_on_base(case, "xfailed"):
        return next((each for each in case.alone.head if each.outcome not in ("passed", "failed", "xfailed")), None)
    runs = [*case.alone.head, case.first]  # A report does not tell a skip from an expected failure.
    return next((each for each in runs if not (each.passed or each.failed)), None)


def judge(case: Evidence, issue: str | None) -> tuple[Claim, Finding | None]:
    failed, runs = score(case.alone.head)
    claim = Claim(test=case.test, status="holds", issue=issue, failed=failed, runs=runs)
    failure = next((attempt for attempt in [case.first, *case.alone.head] if attempt.failed), None)
    if failure:
        how = kind(case) if case.first.failed else "flaky" if failed < runs else "order-dependent"
        finding = replace(still_failing(unexamined(case.test, failure), issue), kind=how, evidence=tallies(case))
        # Unlike a failure under investigation, this one was not singled out, so the suite's run counts too.
        return replace(claim, status="fails", failed=failed + case.first.failed, runs=runs + 1), finding
    if _marked_as_on_base(case, "skipped"):
        return replace(claim, status="unproven", reason="This job skips it, and does so on the base too."), None
    if gap := _first_gap(case):
        why = f"A run alone does not count. {gap.doubt.text}" if gap.doubt else _PROVES_NOTHING[gap.outcome]
        reason = f"{why} {_TAKE_BACK}"
    elif (missing := rule.PROOF_RUNS - len(case.alone.head)) > 0:
        reason = (
            f"Not settled within the budget. It passed {runs} of the {rule.PROOF_RUNS} runs alone that prove a fix. "
            f"{more_time(case.alone, missing)}"
        )
    else:
        return replace(claim, runs=len(case.alone.head)), None
    return replace(claim, status="unproven", reason=reason, blocking=True), None


def still_failing(finding: Finding, issue: str | None) -> Finding:
    return replace(
        finding,
        blocking=True,
        alibi=None,
        issue=issue,
        reason="This change claims to fix this disabled test, and it still fails. That blocks whatever the base does.",
        remedy=_TAKE_BACK,
    )
