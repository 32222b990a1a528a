"""What an excused failure hid has to be seen, and a claimed fix has to be proved."""

import sys
from dataclasses import replace

import pytest
from benches import CRASHED, FAILED, as_asked, blocks, disabling, failing, problems, recorded

from ci_alibi.disabled.changes import Changes
from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.policy import Policy
from ci_alibi.job.pipeline import Inquiry
from ci_alibi.model.evidence import PASSED, Attempt
from ci_alibi.model.recording import Ending

OLD, LATER = "test_a.py::test_old", "test_a.py::test_later"
XFAILED = Attempt("xfailed")
UNEXPLAINED = Ending(status=1, explained=False, detail="The gate failed.")


@pytest.fixture
def settle(bench):
    """Settles a first run, in which OLD is excused by the lists unless another policy is given."""
    bench.pull_request({})

    def settle(first, play=None, *, policy=None, status=None, leftover=False, job=None):
        job = job or bench.job(policy=policy or disabling(OLD))
        settle.lab = lab = bench.lab(play, job=job)
        if leftover:
            bench.leave_behind(lab)
        Inquiry(job, lab).settle(first, status)
        return job

    return settle


def stopped_at(attempt):
    return recorded({OLD: attempt}, collected=[OLD, LATER])


@pytest.mark.parametrize(
    ("fields", "status", "blocking"), [({}, 1, False), ({}, -11, True), ({"ending": UNEXPLAINED}, 1, True)]
)
def test_an_excuse_covers_only_the_exit_status_that_the_failure_explains(settle, fields, status, blocking):
    assert settle(recorded({OLD: FAILED}, **fields), status=status).ledger.blocking is blocking


@pytest.mark.parametrize("old", [FAILED, CRASHED])
@pytest.mark.parametrize("later", [PASSED, FAILED])
def test_a_test_that_an_excused_failure_kept_from_running_is_run(settle, old, later):
    head, base = as_asked({OLD: old, LATER: later}), as_asked({OLD: old, LATER: PASSED})
    job = settle(stopped_at(old), lambda side, request: (head if side == "head" else base)(side, request))
    assert (blocks(job), problems(job)) == ({OLD: False} | ({LATER: True} if later.failed else {}), "")


def test_the_tests_behind_a_crash_are_run_even_if_it_blocks(settle):
    def play(side, request):
        return as_asked({OLD: CRASHED, LATER: FAILED} if side == "head" else {OLD: PASSED, LATER: PASSED})(
            side, request
        )

    assert blocks(settle(stopped_at(CRASHED), play, policy=Policy())) == {OLD: True, LATER: True}


@pytest.mark.parametrize("old", [FAILED, CRASHED])
def test_such_a_test_may_not_pass_on_a_leftover(settle, old):
    assert "left behind" in problems(settle(stopped_at(old), as_asked({OLD: old, LATER: PASSED}), leftover=True))


def test_such_a_test_may_not_pass_on_bytecode(settle):
    def play(side, request):
        return as_asked({OLD: FAILED, LATER: FAILED if request.cold else PASSED})(side, request)

    assert LATER in blocks(settle(stopped_at(FAILED), play, policy=disabling(OLD, LATER)))


@pytest.mark.parametrize(
    "second",
    [recorded({OLD: XFAILED}, collected=[OLD, LATER]), recorded({OLD: CRASHED, LATER: PASSED})],
    ids=["it stops early again", "the crash comes back"],
)
def test_a_second_run_that_shows_no_more_blocks(settle, second):
    first = recorded({OLD: CRASHED, LATER: PASSED})
    assert "could not make up for that" in problems(settle(first, lambda *_: replace(second)))


def test_a_second_run_that_the_budget_stopped_blocks(bench):
    job = bench.pull_request({}).job(policy=disabling(OLD), budget=0)
    lab = bench.lab(as_asked({OLD: FAILED, LATER: PASSED}), job=job)
    lab.runner.argv = [sys.executable, "-c", "import time; time.sleep(60)"]
    Inquiry(job, lab).settle(stopped_at(FAILED), 1)
    assert "could not make up for that" in problems(job)


@pytest.mark.parametrize("fields", [{}, {"ending": UNEXPLAINED}])
def test_a_gate_behind_an_excused_failure_decides_in_a_second_run(settle, fields):
    job = settle(recorded({OLD: FAILED}, gates=["a gate"]), as_asked({OLD: FAILED}, **fields), leftover=True)
    assert job.ledger.blocking is bool(fields)


def test_the_tests_of_a_file_that_failed_to_load_only_once_still_have_to_pass(settle):
    def play(side, request):
        everything = request.select is None and not (request.collect_only or request.without)
        ran = everything or LATER in (request.select or ())
        return recorded({LATER: FAILED if side == "head" else PASSED} if ran else {}, loaded={"test_a.py"})

    job = settle(recorded({"test_a.py": failing(phase="collect")}, collected=[]), play, policy=Policy())
    assert blocks(job) == {"test_a.py": False, LATER: True}


def test_a_test_that_the_change_disables_still_runs_on_the_base_and_one_that_it_claims_does_not(settle):
    added, claimed = Entry(test="test_a.py::test_added"), Entry(test="test_a.py::test_claimed")
    policy = Policy(disabling=(added,), changes=Changes(rewritten=frozenset([added]), removed=(claimed,)))
    tests = {added.test: Attempt("skipped"), claimed.test: Attempt("skipped"), LATER: FAILED}
    settle(recorded(tests), as_asked(tests), policy=policy)
    replays = [(side, *request.skip) for side, request in settle.lab.runner.requests if len(request.select or ()) == 3]
    assert set(replays) == {("head", added.test), ("base", claimed.test)}


@pytest.mark.parametrize("platforms", [(), ("another",)])
def test_a_broken_base_does_not_excuse_a_claimed_fix(settle, platforms):
    policy = Policy(claimed_by_text=(Entry(test=OLD, platforms=platforms),))
    assert blocks(settle(recorded({OLD: FAILED}), as_asked({OLD: FAILED}), policy=policy)) == {OLD: True}


def test_a_fix_takes_44_seeds_and_a_failure_in_another_configuration_undoes_it(settle):
    job = settle(recorded({OLD: PASSED}), as_asked({OLD: PASSED}), policy=disabling(claimed=[OLD]))
    assert len({request.conditions.seed for _, request in settle.lab.runner.requests}) == 44
    assert (job.ledger.claims[OLD].status, job.ledger.blocking) == ("holds", False)
    assert blocks(settle(recorded({OLD: FAILED}), as_asked({OLD: FAILED}), job=job)) == {OLD: True}


def test_a_claimed_test_that_was_collected_and_never_run_blocks(settle):
    job = settle(recorded({LATER: PASSED}, collected=[OLD, LATER]), policy=disabling(claimed=[OLD]))
    assert not job.ledger.blocking
    job.close_claims()
    assert (job.ledger.blocking, job.ledger.claims[OLD].status) == (True, "unproven")


@pytest.mark.parametrize("has_it", [True, False])
def test_passes_without_a_variable_that_the_reported_run_may_have_had_clear_nothing(bench, settle, has_it):
    bench.commit({".github/workflows/ci.yml": "env:\n  BACKEND: pg\n", "app.py": "BACKEND"})
    bench.env |= {"GITHUB_WORKFLOW_REF": "a/b/.github/workflows/ci.yml@main"} | ({"BACKEND": "pg"} if has_it else {})
    reported = Attempt("failed", (replace(FAILED.failures[0], body="it is off"),))
    assert blocks(settle(recorded({OLD: reported}), as_asked({OLD: PASSED}), policy=Policy())) == {OLD: not has_it}
