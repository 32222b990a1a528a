"""What one rerun counts as, for one test."""

import pytest
from benches import FAILED, recorded

from ci_alibi.model.evidence import PASSED, Attempt, Doubt
from ci_alibi.model.run import RunResult, Tree

TEST = "tests/test_a.py::test_it"


@pytest.mark.parametrize(
    ("side", "attempt", "counts_as"),
    [
        ("head", PASSED, Attempt("invalid", doubt=Doubt("change", "Doubted."))),
        ("base", FAILED, Attempt("failed", FAILED.failures, doubt=Doubt("change", "Doubted."))),
        ("head", FAILED, FAILED),
        ("base", PASSED, PASSED),
    ],
)
def test_a_doubt_takes_away_only_what_could_excuse(side, attempt, counts_as):
    recording = recorded({TEST: attempt})
    assert RunResult(tree=Tree(side), recording=recording).attempt(TEST) == attempt
    assert RunResult(tree=Tree(side), recording=recording, doubt=Doubt("change", "Doubted.")).attempt(TEST) == counts_as


def test_a_pass_on_a_retry_is_a_failure_that_recovered():
    attempt = RunResult(tree=Tree("base"), recording=recorded({TEST: FAILED}, final={TEST: "passed"})).attempt(TEST)
    assert (attempt.outcome, attempt.recovered) == ("failed", True)


@pytest.mark.parametrize("side", ["head", "base"])
@pytest.mark.parametrize(
    ("recording", "outcome"),
    [
        (recorded({"tests/test_a.py": FAILED}, collected=[]), "invalid"),
        (recorded({"tests": FAILED}, collected=[]), "invalid"),
        (recorded({".": FAILED}, collected=[]), "invalid"),
        (recorded({"tests/test_a.py": Attempt("skipped")}, collected=[]), "skipped"),
        (recorded({}, collected=[TEST]), "invalid"),
        (recorded({}, collected=None), "invalid"),
        (recorded({}, ending=None), "invalid"),
        (recorded({"tests/test": FAILED}, collected=[]), "absent"),
    ],
)
def test_a_test_that_did_not_run_neither_passed_nor_failed(side, recording, outcome):
    assert RunResult(tree=Tree(side), recording=recording).attempt(TEST).outcome == outcome
