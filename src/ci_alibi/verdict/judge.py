"""Decides whether a test's failure blocks. The first rule that applies gives the verdict.

The verdicts on whole jobs, by which an unstable job's failures can be excused afterwards, are in `jobs`.
"""

from __future__ import annotations

from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.result import Finding
from ci_alibi.verdict import assessment, controls, findings, proof


def judge(evidence: Evidence) -> Finding:
    """The verdict on a test that has a `first_failure`."""
    failed, listed = first_failure(evidence), evidence.listed
    assert failed, evidence.test
    # 1. On a dead GPU no result counts, not even the lists'.
    if evidence.broken_gpu:
        return findings.unexamined(evidence.test, failed, "It was not rerun, as the GPU does not work.")
    reported = findings.without_reruns(evidence, evidence.not_rerun) if evidence.not_rerun else None
    # 2. A test that the change claims to fix has to pass, whatever the base does.
    if listed and listed.status in ("claimed", "claimed-elsewhere"):
        return proof.still_failing(reported or proof.failed_proof(evidence, failed), listed.issue)
    # 3. A disabled test is excused.
    if listed and listed.status == "disabled":
        return findings.disabled(reported or findings.unexamined(evidence.test, failed), listed)
    # 4. With no reruns, only the runner's own retry and trunk history can excuse it.
    if reported:
        return reported
    # 5. A new test that is repeated, or one that is rerun on request, has no alibi.
    if evidence.why_rerun != "failed":
        return findings.from_repeats(evidence, failed)
    # 6. Otherwise the reruns on both commits decide, with the trunk's results.
    evidence = controls.doubted(evidence)
    assessed = assessment.conclude(evidence)
    finding = findings.from_reruns(evidence, assessed)
    # 7. They excuse nothing without their controls.
    finding = controls.controlled(finding, evidence, assessed.conclusion)
    # 8. Their passes clear nothing if they lacked a variable that the failing run may have had.
    if finding.alibi == "flaky" and evidence.missing_variable:
        finding = findings.lacking_variable(finding, evidence.missing_variable)
    return findings.with_remarks(finding, evidence)


def first_failure(evidence: Evidence) -> Attempt | None:
    """The test's first failure on this commit that needs a verdict."""
    attempts: tuple[Attempt, ...] = (evidence.first, *evidence.alone.head, *evidence.in_order.head)
    if evidence.why_rerun == "new":
        attempts = evidence.reruns(assessment.repeats_of_new_test(evidence)).head
    return next((attempt for attempt in attempts if attempt.failed), None)
