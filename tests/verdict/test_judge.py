"""Which rule wins where several apply, and that no other package excuses anything."""

import ast
from pathlib import Path

import pytest
from verdict.cases import FAILED, PASSED, RETRIED, SKIPPED, case

import ci_alibi
from ci_alibi.model.evidence import Listed, NotRerun
from ci_alibi.verdict.judge import first_failure, judge

BROKEN = {"head": [FAILED] * 5, "base": [FAILED] * 5, "alone": [FAILED], "alone_base": [FAILED]}
REGRESSION = {"head": [FAILED] * 6, "base": [PASSED] * 6, "alone": [FAILED], "alone_base": [PASSED]}
QUIET = {"head": [PASSED] * 20, "base": [PASSED]}
REPORTED = {"not_rerun": NotRerun("Nothing was rerun.")}
RETRIED_IN_REPORT = REPORTED | {"first": RETRIED}
DISABLED, CLAIMED, ELSEWHERE, FIXED = (
    {"listed": Listed(status=status, issue="#41", reason="Off")}
    for status in ("disabled", "claimed", "claimed-elsewhere", "recently-fixed")
)
DEAD_GPU, NO_VARIABLE = {"broken_gpu": True}, {"missing_variable": "BACKEND"}

# The evidence, and the alibi or words of the reason why it blocks.
PRECEDENCE = {
    "a broken base": (BROKEN, "broken-on-base"),
    "passes only": (QUIET, "flaky"),
    "a regression": (REGRESSION, "passes on the base"),
    "a dead GPU over a broken base": (BROKEN | DEAD_GPU, "GPU does not work"),
    "a dead GPU over the lists": (DISABLED | DEAD_GPU, "GPU does not work"),
    "a claim over a broken base": (BROKEN | CLAIMED, "claims to fix"),
    "a claim over passes": (QUIET | CLAIMED, "claims to fix"),
    "a claim over a retry": (RETRIED_IN_REPORT | CLAIMED, "claims to fix"),
    "a claim for another platform over a broken base": (BROKEN | ELSEWHERE, "claims to fix"),
    "the lists over a regression": (REGRESSION | DISABLED, "disabled"),
    "the lists over no reruns": (REPORTED | DISABLED, "disabled"),
    "the lists over a new test's retry": (RETRIED_IN_REPORT | DISABLED | {"seems_new": True}, "disabled"),
    "no reruns": (REPORTED, "Nothing was rerun"),
    "a retry over no reruns": (RETRIED_IN_REPORT, "flaky"),
    "a new test over a retry": (RETRIED_IN_REPORT | {"seems_new": True}, "seems to be new"),
    "a repeated new test": ({"why_rerun": "new", "first": PASSED, "alone": [PASSED, FAILED]}, "This new test"),
    "a request over a broken base": (BROKEN | {"why_rerun": "requested"}, "failed when it was rerun"),
    "a missing variable over passes": (QUIET | NO_VARIABLE, "without BACKEND"),
    "a closed issue excuses nothing": (REGRESSION | FIXED, "closed lately"),
    "a closed issue blames nothing": (BROKEN | FIXED, "broken-on-base"),
}


@pytest.mark.parametrize(("evidence", "expected"), PRECEDENCE.values(), ids=PRECEDENCE)
def test_the_first_rule_that_applies_decides(evidence, expected):
    finding = judge(case(**evidence))
    if expected in ("broken-on-base", "flaky", "disabled"):
        assert (finding.blocking, finding.alibi) == (False, expected)
    else:
        assert (finding.blocking, finding.alibi, expected in finding.reason) == (True, None, True)


def test_a_new_test_that_needs_its_order_has_failed_only_if_it_fails_in_it():
    needs_order = {"why_rerun": "new", "first": PASSED, "alone": [FAILED]}
    assert first_failure(case(**needs_order, head=[PASSED])) is None
    assert first_failure(case(**needs_order, head=[PASSED, FAILED])) == FAILED


def excuses(source):
    """The lines that give `blocking` or `alibi` any value but the one that blocks."""
    blocks = {"blocking": True, "alibi": None}
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.keyword)
        and node.arg in blocks
        and not (isinstance(node.value, ast.Constant) and node.value.value is blocks[node.arg])
    ]


def test_only_the_verdict_package_excuses():
    assert excuses("f(blocking=False)\nf(blocking=True, alibi=None)\nf(alibi=why)") == [1, 3]
    top = Path(ci_alibi.__file__).parent
    files = [file for file in top.rglob("*.py") if file.parent != top / "verdict"]
    found = {file.relative_to(top).as_posix(): excuses(file.read_text(encoding="utf-8")) for file in files}
    assert {name: lines for name, lines in found.items() if lines} == {}


@pytest.mark.parametrize(
    "runs",
    [{"head": [SKIPPED] * 2}, {"head": [FAILED] * 5, "base": [SKIPPED] * 2}, {"head": [FAILED], "no_base": "No."}],
)
def test_a_failure_that_is_neither_blamed_nor_excused_has_a_remedy(runs):
    finding = judge(case(**runs))
    assert (finding.blocking, finding.origin, bool(finding.remedy)) == (True, "unknown", True)
