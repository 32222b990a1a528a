"""What does not prove that a disabled test is fixed."""

from dataclasses import replace

import pytest
from verdict.cases import ABSENT, FAILED, INVALID, PASSED, RETRIED, SKIPPED, XFAILED, case, table

from ci_alibi.model.evidence import Listed
from ci_alibi.verdict import proof
from ci_alibi.verdict.findings import unexamined
from ci_alibi.verdict.judge import judge

FIXED = {"first": PASSED, "alone": [PASSED] * 44}
ALWAYS_SKIPPED = {"first": SKIPPED, "alone": [SKIPPED], "alone_base": [SKIPPED]}
ALWAYS_EXPECTED = {"first": XFAILED, "alone": [XFAILED] * 44, "alone_base": [XFAILED]}


def blocks(evidence):
    known = case(**evidence, listed=Listed(status="claimed", issue="#41"))
    claim = proof.claim(known)
    return claim.blocking or (claim.status == "fails" and judge(known).blocking)


@table(
    {
        "no run alone": (FIXED, {"alone": []}),
        "43 passes": (FIXED, {"alone": [PASSED] * 43}),
        "it failed in the suite": (FIXED, {"first": FAILED}),
        "it failed once alone": (FIXED, {"alone": [*[PASSED] * 44, FAILED]}),
        "it needed a retry": (FIXED, {"alone": [*[PASSED] * 44, RETRIED]}),
        "it fails on the base too": (FIXED, {"alone": [FAILED] * 44, "alone_base": [FAILED] * 44}),
        "the suite skipped it": (FIXED, {"first": SKIPPED}),
        "the suite expected it to fail": (FIXED, {"first": XFAILED}),
        "a run skipped it": (FIXED, {"alone": [*[PASSED] * 44, SKIPPED]}),
        "a run did not find it": (FIXED, {"alone": [*[PASSED] * 44, ABSENT]}),
        "a run went wrong": (FIXED, {"alone": [*[PASSED] * 44, INVALID]}),
        "the change skips it": (ALWAYS_SKIPPED, {"alone_base": [PASSED]}),
        "the change may skip it": (ALWAYS_SKIPPED, {"alone_base": []}),
        "only the base skips it": (ALWAYS_SKIPPED, {"first": PASSED, "alone": [PASSED]}),
        "it failed in the suite, and skips itself alone": (ALWAYS_SKIPPED, {"first": FAILED}),
        "the change expects it to fail": (ALWAYS_EXPECTED, {"alone_base": [FAILED]}),
        "the change may expect it to fail": (ALWAYS_EXPECTED, {"alone_base": []}),
        "43 expected failures": (ALWAYS_EXPECTED, {"alone": [XFAILED] * 43}),
        "an expected failure's run went wrong": (ALWAYS_EXPECTED, {"alone": [*[XFAILED] * 44, INVALID]}),
    }
)
def test_no_proof(control, change):
    assert blocks(control | change)
    assert not blocks(control)


@pytest.mark.parametrize("evidence", [ALWAYS_SKIPPED, ALWAYS_EXPECTED])
def test_a_test_that_both_commits_skip_or_expect_to_fail_is_not_called_fixed(evidence):
    assert proof.claim(case(**evidence)).status == "unproven"


def test_an_alibi_does_not_survive_a_claim():
    flaky = replace(unexamined("test_x", FAILED), blocking=False, alibi="flaky")
    claimed = proof.still_failing(flaky, "#41")
    assert (claimed.blocking, claimed.alibi) == (True, None)
