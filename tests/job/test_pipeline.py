"""What an excused failure hid has to be seen, and a claimed fix has to be proved."""

import sys
from dataclasses import replace

import pytest
from benches import CRASHED, FAILED, as_asked, blocks, disabling, failing, problems, recorded

from ci_alibi.disabled.changes import Changes
from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.policy import Policy
from ci_alibi.job import pipeline
from ci_alibi.job.first_run import Excused, FirstRun
from ci_alibi.model.evidence import PASSED, Attempt
from ci_alibi.model.recording import Ending

OLD, LATER = "test_a.py::test_old", "test_a.py::test_later"
XFAILED = Attempt("xfailed")
UNEXPLAINED = Ending(status=1, explained=False, detail="The gate failed.")


def settled(job, launcher, recording, status):
    lists = job.lists.resolve(launcher.runner, recording.tests)
    pipeline.settle(job, FirstRun(recording=recording, lists=lists, launcher=launcher, status=status), Excused())


def claims(job):
    return {claim.test: claim.status for claim in job.writer.so_far.claims}


@pytest.fixture
def settle(bench):
    """Settles a first run, in which OLD is excused by the lists unless another policy is given."""
    bench.pull_request({})

    def settle(first, play=None, *, policy=None, status=None, leftover=False, job=None):
        job = job or bench.job(policy=policy or disabling(OLD))
        settle.launcher = launcher = bench.launcher(play, job=job)
        if leftover:
            bench.leave_behind(launcher)
        settled(job, launcher, first, status)
        return job

    return settle


def stopped_at(attempt):
    return recorded({OLD: attempt}, collected=[OLD, LATER])


@pytest.mark.parametrize(
    ("fields", "status", "blocking"), [({}, 1, False), ({}, -11, True), ({"ending": UNEXPLAINED}, 1, True)]
)
def test_an_excuse_covers_only_the_exit_status_that_the_failure_explains(settle, fields, status, blocking):
    assert settle(recorded({OLD: FAILED}, **fields), status=status).writer.blocking is blocking


@pytest.mark.parametrize("old", [FAILED, CRASHED])
@pytest.mark.parametrize("later", [PASSED, FAILED])
def test_a_test_that_an_excused_failure_kept_from_running_is_run(settle, old, later):
    head, base = as_asked({OLD: old, LATER: later}), as_asked({OLD: old, LATER: PASSED})
    job = settle(stopped_at(old), lambda side, plan: (head if side == "head" else base)(side, plan))
    assert (blocks(job), problems(job)) == ({OLD: False} | ({LATER: True} if later.failed else {}), "")


def test_the_tests_behind_a_crash_are_run_even_if_it_blocks(settle):
    def play(side, plan):
        return as_asked({OLD: CRASHED, LATER: FAILED} if side == "head" else {OLD: PASSED, LATER: PASSED})(side, plan)

    assert blocks(settle(stopped_at(CRASHED), play, policy=Policy())) == {OLD: True, LATER: True}


@pytest.mark.parametrize("old", [FAILED, CRASHED])
def test_such_a_test_may_not_pass_on_a_leftover(settle, old):
    assert "left behind" in problems(settle(stopped_at(old), as_asked({OLD: old, LATER: PASSED}), leftover=True))


def test_such_a_test_may_not_pass_on_bytecode(settle):
    def play(side, plan):
        return as_asked({OLD: FAILED, LATER: FAILED if plan.cold else PASSED})(side, plan)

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
    job = bench.pull_request({}).job(policy=disabling(OLD), budget=0.5)
    launcher = bench.launcher(as_asked({OLD: FAILED, LATER: PASSED}), job=job)
    launcher.runner.argv = [sys.executable, "-c", "import time; time.sleep(60)"]
    settled(job, launcher, stopped_at(FAILED), 1)
    assert "could not make up for that" in problems(job)


@pytest.mark.parametrize("fields", [{}, {"ending": UNEXPLAINED}])
def test_a_gate_behind_an_excused_failure_decides_in_a_second_run(settle, fields):
    job = settle(recorded({OLD: FAILED}, gates=["a gate"]), as_asked({OLD: FAILED}, **fields), leftover=True)
    assert job.writer.blocking is bool(fields)


def test_the_tests_of_a_file_that_failed_to_load_only_once_still_have_to_pass(settle):
    def play(side, plan):
        everything = plan.select is None and not (plan.collect_only or plan.without)
        ran = everything or LATER in (plan.select or ())
        return recorded({LATER: FAILED if side == "head" else PASSED} if ran else {}, loaded={"test_a.py"})

    job = settle(recorded({"test_a.py": failing(phase="collect")}, collected=[]), play, policy=Policy())
    assert blocks(job) == {"test_a.py": False, LATER: True}


def test_a_test_that_the_change_disables_still_runs_on_the_base_and_one_that_it_claims_does_not(settle):
    added, claimed = Entry(test="test_a.py::test_added"), Entry(test="test_a.py::test_claimed")
    policy = Policy(disabling=(added,), changes=Changes(rewritten=frozenset([added]), removed=(claimed,)))
    tests = {added.test: Attempt("skipped"), claimed.test: Attempt("skipped"), LATER: FAILED}
    settle(recorded(tests), as_asked(tests), policy=policy)
    replays = [(side, *plan.skip) for side, plan in settle.launcher.runner.plans if len(plan.select or ()) == 3]
    assert set(replays) == {("head", added.test), ("base", claimed.test)}


@pytest.mark.parametrize("platforms", [(), ("another",)])
def test_a_broken_base_does_not_excuse_a_claimed_fix(settle, platforms):
    policy = Policy(claimed_by_text=(Entry(test=OLD, platforms=platforms),))
    assert blocks(settle(recorded({OLD: FAILED}), as_asked({OLD: FAILED}), policy=policy)) == {OLD: True}


def test_a_fix_takes_44_seeds_and_a_failure_in_another_configuration_undoes_it(settle):
    job = settle(recorded({OLD: PASSED}), as_asked({OLD: PASSED}), policy=disabling(claimed=[OLD]))
    assert len({plan.conditions.seed for _, plan in settle.launcher.runner.plans}) == 44
    assert (claims(job)[OLD], job.writer.blocking) == ("holds", False)
    assert blocks(settle(recorded({OLD: FAILED}), as_asked({OLD: FAILED}), job=job)) == {OLD: True}


def test_a_claimed_test_that_was_collected_and_never_run_blocks(settle):
    job = settle(recorded({LATER: PASSED}, collected=[OLD, LATER]), policy=disabling(claimed=[OLD]))
    assert not job.writer.blocking
    job.lists.close_claims()
    assert (job.writer.blocking, claims(job)[OLD]) == (True, "unproven")


@pytest.mark.parametrize("has_it", [True, False])
def test_passes_without_a_variable_that_the_reported_run_may_have_had_clear_nothing(bench, settle, has_it):
    bench.commit({".github/workflows/ci.yml": "env:\n  BACKEND: pg\n", "app.py": "BACKEND"})
    bench.env |= {"GITHUB_WORKFLOW_REF": "a/b/.github/workflows/ci.yml@main"} | ({"BACKEND": "pg"} if has_it else {})
    reported = Attempt("failed", (replace(FAILED.failures[0], body="it is off"),))
    assert blocks(settle(recorded({OLD: reported}), as_asked({OLD: PASSED}), policy=Policy())) == {OLD: not has_it}


def test_a_test_that_the_change_adds_is_known_to_be_new_without_a_run_of_the_base(bench):
    job, new = bench.pull_request({}, {"new.py": "a"}).job(), "new.py::a"
    launcher = bench.launcher(as_asked({new: FAILED}), job=job)
    settled(job, launcher, recorded({new: FAILED}), 1)
    assert blocks(job) == {new: True}
    assert {side for side, _ in launcher.runner.plans} == {"head"}
