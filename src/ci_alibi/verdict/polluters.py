"""Judges the polluters of a test that is polluted on the base too. An old one must not hide a new one."""

from __future__ import annotations

from dataclasses import replace

from ci_alibi.model.evidence import Reruns
from ci_alibi.model.result import Finding
from ci_alibi.verdict import rule
from ci_alibi.verdict.comparison import score
from ci_alibi.verdict.findings import MORE_TIME


def may_be_new(after: Reruns) -> bool:
    """`after` has the victim's runs after the polluter alone."""
    return all(each.failed for each in after.head) and all(each.passed for each in after.base)


def is_new(after: Reruns) -> bool:
    return may_be_new(after) and rule.clearly_more_often(score(after.head), score(after.base))


def newly_polluted(finding: Finding, after: Reruns) -> Finding:
    head, base = score(after.head), score(after.base)
    reason = (
        "An earlier test pollutes it on the base too, but this change adds a polluter. After that one alone, "
        f"it failed {head.failed}/{head.runs} here and {base.failed}/{base.runs} on the base."
    )
    return replace(finding, blocking=True, origin="introduced", alibi=None, reason=reason)


def not_settled(finding: Finding) -> Finding:
    reason = (
        "Not settled within the budget. It fails after earlier tests on the base too, "
        "but the search for a polluter that only this change has did not end."
    )
    return replace(finding, blocking=True, origin="unknown", alibi=None, reason=reason, remedy=MORE_TIME)
