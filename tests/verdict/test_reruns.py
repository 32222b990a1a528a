"""What reruns do not excuse, with no trunk history."""

from dataclasses import replace

import pytest
from verdict.cases import (
    ABSENT,
    DOUBTED,
    FAILED,
    INVALID,
    NO_BASE,
    OTHER,
    OTHER_DOUBTED,
    PASSED,
    RETRIED,
    SKIPPED,
    XFAILED,
    case,
    excused,
    excused_at_once,
    failed,
    finding,
    runs,
    table,
)

from ci_alibi.model.evidence import Attempt
from ci_alibi.verdict import assessment
from ci_alibi.verdict.findings import unexamined


def losses(*values):
    return [failed(f"assert {value} < 0.1") for value in values]


OTHER_VALUE = failed("assert 3 == 2")
OTHER_RETRIED = replace(OTHER, recovered=True)
BOTH_ERRORS = Attempt("failed", FAILED.failures + OTHER.failures)
USUAL = losses(0.11, 0.112, 0.115, 0.118, 0.12)
HUGE, NAN = losses(4341, "nan")

BROKEN = {"head": [FAILED] * 5, "base": [FAILED] * 5, "alone": [FAILED], "alone_base": [FAILED]}
POLLUTED = BROKEN | {"alone": [PASSED] * 3, "alone_base": []}
VARYING = POLLUTED | {"first": USUAL[0], "head": USUAL, "base": USUAL}
QUIET = {"head": [PASSED] * 20, "base": [PASSED]}
FLAKY = {"head": runs(4, 20), "base": runs(4, 20)}
RARE = {"head": runs(1, 60), "base": runs(0, 150)}

# In a long suite, runs alone come first and replays confirm them.
LONG = {"quick_replay": False}
BROKEN_ALONE = LONG | {"alone": [FAILED] * 5, "alone_base": [FAILED] * 5, "base": [FAILED]}
QUIET_ALONE = LONG | {"alone": [PASSED] * 20, "alone_base": [PASSED], "head": [PASSED], "seconds": 60}
FLAKY_ALONE = LONG | {"alone": runs(4, 20), "alone_base": runs(4, 20), "head": [PASSED]}

BROKEN_ON_THE_BASE = {
    "nothing was rerun": (BROKEN, {"head": [], "base": [], "alone": [], "alone_base": []}),
    "the base was not run": (BROKEN, {"base": []}),
    "only the base was run": (BROKEN, {"head": []}),
    "four failures here": (BROKEN, {"head": [FAILED] * 4}),
    "four failures on the base": (BROKEN, {"base": [FAILED] * 4}),
    "the base passes": (BROKEN, {"head": [FAILED] * 6, "base": [PASSED] * 6}),
    "the base also passes": (BROKEN, {"base": runs(5, 6)}),
    "from often to always": (
        POLLUTED | {"head": [FAILED] * 150, "base": runs(147, 150)},
        {"base": runs(120, 150)},
    ),
    "too few runs to tell often from always": (
        POLLUTED | {"head": [FAILED] * 150, "base": runs(147, 150)},
        {"head": [FAILED] * 149},
    ),
    "the base skips it": (BROKEN, {"base": [SKIPPED] * 5}),
    "the base lacks it": (BROKEN, {"base": [ABSENT] * 5}),
    "the base expects a failure": (BROKEN, {"base": [XFAILED] * 5}),
    "the base's runs went wrong": (BROKEN, {"base": [INVALID] * 5}),
    "most of the base's runs went wrong": (BROKEN, {"base": [FAILED] * 5 + [INVALID] * 7}),
    "most reruns here went wrong": (BROKEN, {"head": [FAILED] * 5 + [INVALID] * 7}),
    "the base was ruled out": (BROKEN, {"no_base": NO_BASE}),
    "the base may have run the change": (BROKEN, {"base": [DOUBTED] * 5}),
    "one run of the base may have run the change": (BROKEN, {"base": [*[FAILED] * 5, DOUBTED]}),
    "a doubted base fails in another way": (BROKEN, {"base": [OTHER_DOUBTED] * 5}),
    "another error on the base": (BROKEN, {"base": [OTHER] * 5}),
    "another error on the base, after many runs": (BROKEN, {"head": [FAILED] * 20, "base": [OTHER] * 20}),
    "another value on the base": (BROKEN, {"base": [OTHER_VALUE] * 5}),
    "one rerun fails in its own way": (BROKEN, {"head": [*[FAILED] * 5, OTHER]}),
    "one more error than on the base": (BROKEN, {"head": [BOTH_ERRORS] * 5}),
    "the first failure was another": (BROKEN, {"first": OTHER}),
    "the first failure had another value": (BROKEN, {"first": OTHER_VALUE}),
    "a value far from the base's": (VARYING, {"head": [*USUAL, HUGE]}),
    "a first value far from the base's": (VARYING, {"first": HUGE}),
    "19 usual values after a far one": (
        VARYING | {"first": HUGE, "head": USUAL * 4},
        {"head": (USUAL * 4)[:19]},
    ),
    "a first value that is not finite": (VARYING | {"first": HUGE, "head": USUAL * 4}, {"first": NAN}),
    "a retry passes only on the base": (
        POLLUTED | {"base": [RETRIED] * 5, "head": [RETRIED] * 5},
        {"head": [FAILED] * 5},
    ),
    "a retry mostly passes on the base": (POLLUTED | {"head": [FAILED] * 20}, {"base": [*[RETRIED] * 19, FAILED]}),
    "a retry hides another error": (
        POLLUTED | {"head": [*[RETRIED] * 19, FAILED], "base": [FAILED] * 20},
        {"head": [*[OTHER_RETRIED] * 19, FAILED]},
    ),
    "a retry passes less often here": (
        POLLUTED | {"base": [RETRIED] * 20, "head": [RETRIED] * 20},
        {"head": [RETRIED, FAILED] * 10},
    ),
}

BENEATH_A_POLLUTER = {
    "it was never run alone": (POLLUTED, {"alone": []}),
    "two runs alone went wrong": (POLLUTED, {"alone": [INVALID] * 2}),
    "alone it fails only here": (POLLUTED, {"alone": [OTHER] * 6, "alone_base": [PASSED] * 6}),
    "alone it fails here, and the base was not tried": (POLLUTED, {"alone": [OTHER]}),
    "alone it fails in another way than the base": (BROKEN, {"alone": [OTHER] * 5, "alone_base": [FAILED] * 5}),
    "alone it fails more often than the base": (BROKEN, {"alone": [FAILED] * 20, "alone_base": runs(1, 20)}),
}

FLAKY_HERE = {
    "19 passes": (QUIET, {"head": [PASSED] * 19}),
    "19 slow passes": (QUIET, {"head": [PASSED] * 19, "seconds": 900, "seconds_left": 0}),
    "19 passes and no base": (QUIET | {"no_base": NO_BASE, "base": []}, {"head": [PASSED] * 19}),
    "a skip among 20 reruns": (QUIET, {"head": [*[PASSED] * 19, SKIPPED]}),
    "an expected failure among 20 reruns": (QUIET, {"head": [*[PASSED] * 19, XFAILED]}),
    "an invalid run among 20 reruns": (QUIET, {"head": [*[PASSED] * 19, INVALID]}),
    "reruns that do not find it": (QUIET, {"head": [ABSENT] * 20}),
    "more invalid reruns than passes": (QUIET, {"head": [PASSED] * 20 + [INVALID] * 22}),
    "passes on the runner's own retry": (QUIET, {"head": [RETRIED] * 20}),
    "passes on a retry, and the base needs none": (QUIET, {"head": [*[RETRIED] * 19, FAILED], "base": [PASSED] * 20}),
    "passes on a retry, and the base seldom needs one": (
        RARE,
        {"head": [FAILED, *[RETRIED] * 59], "base": runs(1, 150, RETRIED)},
    ),
    "passes on a retry of another error than the base's": (
        FLAKY | {"base": [RETRIED] * 150},
        {"head": [FAILED, PASSED, *[OTHER_RETRIED] * 58]},
    ),
    "passes on a retry, beside an invalid run": (QUIET, {"head": [*[RETRIED] * 20, INVALID], "base": [RETRIED]}),
    "it may be new": (QUIET, {"base": []}),
    "it is new": (QUIET, {"base": [ABSENT]}),
    "the base expects it to fail": (QUIET, {"base": [XFAILED]}),
    "the base skipped it once": (QUIET, {"base": [SKIPPED]}),
    "the base skips it": (QUIET, {"base": [SKIPPED] * 2}),
    "the base lacks it, after an invalid run": (QUIET, {"base": [INVALID, ABSENT]}),
    "the base expects it to fail, after an invalid run": (QUIET, {"base": [INVALID, XFAILED]}),
    "one invalid run of the base": (QUIET | {"base": [INVALID] * 2}, {"base": [INVALID]}),
    "it fails again, with no base": (RARE, {"no_base": NO_BASE, "base": []}),
    "it fails again, and the base cannot run": (RARE, {"base": [INVALID] * 2}),
    "it fails again, and the base was not run": (RARE, {"base": []}),
    "it fails again, and a doubted base fails otherwise": (RARE, {"base": [OTHER_DOUBTED] * 2}),
    "it fails again, and the base only in another way": (RARE, {"base": runs(1, 151, OTHER)}),
    "a rate of 20% is not ruled out": (RARE, {"head": runs(1, 20), "base": runs(0, 20)}),
    "the last look is for tests that are short of time": (
        {"head": runs(1, 30), "base": runs(0, 30), "seconds": 600, "seconds_left": 0},
        {"base": runs(0, 150)},
    ),
    "the last look leaves 20% possible": (
        {"head": runs(1, 28), "base": runs(0, 20), "seconds": 600, "seconds_left": 0},
        {"head": runs(1, 27)},
    ),
    "seldom, but suspiciously more than on the base": (RARE | {"head": runs(4, 150)}, {"head": runs(5, 150)}),
    "seldom, but clearly more than on the base": (RARE, {"head": runs(12, 150)}),
    "19 runs here": (FLAKY, {"head": runs(4, 19)}),
    "19 runs of the base, for a frequent failure": (FLAKY | {"head": runs(6, 20)}, {"base": runs(4, 19)}),
    "19 runs here, for a rare failure": ({"head": runs(1, 20), "base": runs(1, 5)}, {"head": runs(1, 19)}),
    "it leans to this commit": (FLAKY | {"head": runs(9, 20)}, {"head": runs(10, 20)}),
    "it still leans after 149 runs": ({"head": runs(45, 150), "base": runs(30, 150)}, {"base": runs(30, 149)}),
    "clearly more often than on the base": ({"head": runs(45, 150), "base": runs(30, 150)}, {"head": runs(62, 150)}),
    "it flakes in its own way": (FLAKY, {"head": runs(4, 20, OTHER)}),
    "it flakes with its own value": (FLAKY, {"head": runs(4, 20, OTHER_VALUE)}),
    "it first failed in its own way": (FLAKY, {"first": OTHER}),
    "it flakes on a doubted base": (FLAKY, {"base": runs(4, 20, DOUBTED)}),
    "a doubted base's failures are no passes": (
        RARE | {"head": runs(1, 25), "base": runs(4, 25)},
        {"base": runs(4, 25, DOUBTED)},
    ),
    "a rare failure, and the base has only doubted runs": (
        RARE | {"base": runs(4, 154, DOUBTED)},
        {"base": [DOUBTED] * 154},
    ),
    "too frequent to clear beside a doubted base": (RARE | {"base": runs(4, 154, DOUBTED)}, {"head": runs(12, 60)}),
}

IN_A_LONG_SUITE = {
    "the base was not replayed": (BROKEN_ALONE, {"base": []}),
    "the base passes in order": (BROKEN_ALONE, {"base": [PASSED]}),
    "the base also passes in order": (BROKEN_ALONE, {"base": [FAILED, PASSED]}),
    "the base's replay went wrong": (BROKEN_ALONE, {"base": [INVALID]}),
    "the base's replay may have run the change": (BROKEN_ALONE, {"base": [DOUBTED]}),
    "the base fails otherwise in order": (BROKEN_ALONE, {"base": [OTHER]}),
    "a retry passes in the base's replay": (BROKEN_ALONE | {"first": RETRIED, "base": [RETRIED]}, {"first": FAILED}),
    "a retry passes in one of the base's replays": (BROKEN_ALONE, {"base": [FAILED, RETRIED]}),
    "the base passes alone": (BROKEN_ALONE, {"alone": [FAILED] * 6, "alone_base": [PASSED] * 6}),
    "both fail alone for another reason": (BROKEN_ALONE, {"alone": [OTHER] * 5, "alone_base": [OTHER] * 5}),
    "a replay passes, but it always fails alone": (
        FLAKY_ALONE,
        {"alone": [FAILED] * 6, "alone_base": [PASSED] * 6},
    ),
    "it passes alone and was not replayed": (QUIET_ALONE, {"head": []}),
    "it passes alone and its replay went wrong": (QUIET_ALONE, {"head": [INVALID]}),
    "it passes alone and fails in order": (QUIET_ALONE, {"head": [FAILED] * 6, "base": [PASSED] * 6}),
    "it passes alone and fails one replay": (QUIET_ALONE, {"head": [PASSED, FAILED]}),
    "it passes alone and flakes in order": (QUIET_ALONE, {"head": runs(2, 4), "base": [PASSED] * 4}),
    "it passes alone and seldom fails in order, where the base was not run": (QUIET_ALONE | RARE, {"base": []}),
    "the base lacks it alone, and fails in order": (
        LONG | POLLUTED,
        {"alone": [PASSED], "alone_base": [ABSENT]},
    ),
    "a parallel run was replayed only serially": (QUIET_ALONE | {"least": 2, "head": [PASSED] * 2}, {"head": [PASSED]}),
    "only a doubted base flakes, so every replay counts": (
        QUIET_ALONE | {"alone_base": [FAILED], "head": [FAILED, PASSED]},
        {"alone_base": [PASSED, DOUBTED]},
    ),
    "the base flakes in another way, so every replay counts": (
        QUIET_ALONE | {"alone_base": [FAILED], "head": [FAILED, PASSED]},
        {"alone_base": [OTHER]},
    ),
    "19 passes alone": (QUIET_ALONE, {"alone": [PASSED] * 19}),
    "it passes alone, and is new": (QUIET_ALONE, {"alone_base": [ABSENT]}),
    "it flakes alone and was not replayed": (FLAKY_ALONE, {"head": []}),
    "it flakes alone and no replay passes": (FLAKY_ALONE, {"head": [FAILED] * 3}),
    "it flakes alone and no replay counts": (FLAKY_ALONE, {"head": [INVALID] * 3}),
    "it is a new flake alone": (
        FLAKY_ALONE | {"head": runs(0, 20), "base": [PASSED]},
        {"alone": runs(12, 20), "alone_base": runs(0, 20)},
    ),
    "it cannot run alone, and one replay passed": (
        LONG | QUIET | {"alone": [INVALID] * 2},
        {"head": [PASSED]},
    ),
    "it fails otherwise alone, and one replay passed": (
        LONG | QUIET | {"alone": [OTHER] * 3},
        {"head": [PASSED]},
    ),
}


@table(BROKEN_ON_THE_BASE, BENEATH_A_POLLUTER, FLAKY_HERE, IN_A_LONG_SUITE)
def test_no_excuse(control, change):
    assert not excused(control | change)
    assert excused(control)


SHORT_OF_TIME = {"seconds": 200, "seconds_left": 400}


@table(
    {
        "20 passes, where the last look takes most of the error": (QUIET, SHORT_OF_TIME),
        "25 passes, where the last look takes most of the error": (
            QUIET | SHORT_OF_TIME | {"head": [PASSED] * 26},
            {"head": [PASSED] * 25},
        ),
        "a rare failure before the base had its 150 runs": (RARE, {"base": runs(0, 149)}),
        "the last look before the budget ends": (
            {"head": runs(1, 60), "base": runs(0, 10)} | SHORT_OF_TIME | {"seconds_left": 30},
            {"head": runs(1, 30)},
        ),
        "a split that earns more runs": (FLAKY, {"head": runs(8, 20)}),
        "few runs of the base, with time for more": (
            {"head": runs(1, 20), "base": runs(1, 5)} | SHORT_OF_TIME,
            {"seconds_left": 10_000},
        ),
        "two passes alone, beneath a polluter": (POLLUTED, {"alone": [PASSED] * 2}),
        "one quick replay": (QUIET_ALONE, {"seconds": 59}),
    }
)
def test_no_excuse_while_there_is_time_for_more_runs(control, change):
    assert not excused_at_once(control | change)
    assert excused_at_once(control)


def test_a_failure_blocks_until_it_is_examined():
    assert unexamined("test_x", FAILED).blocking
    assert unexamined("test_x", Attempt("failed")).blocking


def test_a_pass_alone_is_not_taken_for_a_flake():
    """History stores the kind, and a later pull request needs fewer passes for a known flake."""
    assert finding(POLLUTED).kind == "order-dependent"
    assert finding(BROKEN).kind == "consistent"
    assert finding({"alone": [PASSED] * 3}).kind == "unknown"
    assert finding({}).kind == "unknown"


@pytest.mark.parametrize("evidence", [{"head": runs(5, 6)}, {"alone": runs(5, 6)}], ids=["in order", "alone"])
def test_a_flake_is_not_taken_for_a_steady_failure(evidence):
    """History stores the kind, and a steady failure on the base excuses the same one later."""
    assert assessment.kind(case(**BROKEN | evidence)) == "flaky"
