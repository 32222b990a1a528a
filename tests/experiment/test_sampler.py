"""Which runs are made for a failure, and what is taken from them."""

import pytest
from benches import CRASHED, FAILED, all_pass, as_asked, failing, recorded

from ci_alibi.experiments.compare import investigate, open_cases
from ci_alibi.model.evidence import PASSED, Attempt
from ci_alibi.rerun.slot import Sampler, Skips

A, B, C = (f"test_a.py::{name}" for name in "abc")
STRAY = failing("a finalizer raised", "stray")


@pytest.fixture
def sampler(bench):
    def sampler(first, play=all_pass, skips=None, **options):
        return Sampler(bench.pull_request({}).lab(play, **options), first, skips or Skips())

    return sampler


def last_request(sampler):
    return sampler.lab.runner.requests[-1][1]


def test_a_replay_loads_everything_and_runs_what_came_before(sampler):
    replays = sampler(recorded({A: PASSED, B: FAILED, C: PASSED}))
    assert replays.in_order("head", [B], 0)[0] == {B: PASSED}
    assert (last_request(replays).select, last_request(replays).load) == ([A, B], None)


@pytest.mark.parametrize("run", [Sampler.in_order, Sampler.together])
def test_a_stray_error_counts_whichever_test_it_strikes(sampler, run):
    def play(side, request):
        tests = request.select or [test for test in (A, B) if test not in request.without]
        return recorded({test: STRAY if test == B else PASSED for test in tests})

    first = recorded({A: STRAY, "test_a.py::slow": PASSED, B: PASSED}, seconds={"test_a.py::slow": 9}, distributed=True)
    assert run(sampler(first, play), "head", [A], 0)[0] == {A: STRAY}


@pytest.mark.parametrize("run", [Sampler.alone, Sampler.in_order, Sampler.together])
@pytest.mark.parametrize(("child", "outcome"), [("::child", "failed"), ("/child", "failed"), ("2", "passed")])
def test_a_test_answers_for_subtests_that_the_first_run_never_reached(sampler, run, child, outcome):
    reruns = sampler(recorded({A: FAILED}), lambda *_: recorded({A: PASSED, A + child: FAILED}))
    assert run(reruns, "head", [A], 0)[0][A].outcome == outcome


def test_a_pass_in_a_replay_that_lost_an_earlier_test_does_not_count(sampler):
    replays = sampler(recorded({A: PASSED, B: FAILED}), lambda *_: recorded({B: PASSED}, missing=[A]))
    assert replays.in_order("head", [B], 0)[0][B].outcome == "invalid"
    assert replays.in_order("base", [B], 0)[0][B] == PASSED


def test_a_test_after_one_that_spoiled_the_gpu_gets_another_process(sampler):
    spoiled = failing("CUDA error: device-side assert triggered")

    def play(side, request):
        return recorded(dict.fromkeys(request.select, spoiled if A in request.select else PASSED))

    assert sampler(recorded({A: spoiled, B: spoiled}), play).alone("base", [A, B], 0)[0] == {A: spoiled, B: PASSED}


@pytest.mark.parametrize("run", [Sampler.alone, Sampler.in_order])
def test_a_crash_on_the_base_does_not_hide_that_a_later_test_passes_there(sampler, run):
    reruns = sampler(recorded({A: FAILED, B: FAILED}), as_asked({A: CRASHED, B: PASSED}))
    assert run(reruns, "base", [A, B], 0)[0] == {A: CRASHED, B: PASSED}


@pytest.mark.parametrize("fields", [{}, {"distributed": True}, {"shuffled": True}])
def test_the_base_keeps_a_test_that_the_change_removed_and_lacks_one_that_it_added(sampler, fields):
    first = recorded({A: PASSED, B: FAILED}, **fields)
    assert sampler(first, as_asked({C: PASSED, B: PASSED})).order("base", [B]) == [C, B]


def test_the_base_keeps_its_own_order_if_the_change_reordered_the_tests(sampler):
    def play(side, request):
        return recorded({}, collected=[A, B] if side == "head" else [B, A])

    assert sampler(recorded({A: PASSED, B: FAILED}), play).order("base", [B]) == [B]


def test_each_commit_skips_what_it_disables(sampler):
    replays = sampler(recorded({A: PASSED, B: FAILED}), skips=Skips(head={}, base={A: "off"}))
    for side, skipped in [("head", {}), ("base", {A: "off"})]:
        replays.in_order(side, [B], 0)
        assert last_request(replays).skip == skipped


@pytest.mark.parametrize("kind", ["distributed", "concurrent"])
def test_after_a_parallel_first_run_a_serial_replay_is_not_enough(sampler, kind):
    def play(side, request):
        return recorded({A: FAILED if request.select is None else PASSED})

    replays = sampler(recorded({A: FAILED}, **{kind: True}), play)
    (case,) = open_cases(replays, {A: FAILED})
    investigate(replays, [case], lambda case: [("in-order", "head")] * (len(case.in_order.head) < case.in_order.least))
    assert case.in_order.head == [PASSED, FAILED]


def test_each_rerun_has_its_own_seeds_and_the_first_has_the_first_runs(sampler):
    reruns = sampler(recorded({A: FAILED}))
    investigate(reruns, open_cases(reruns, {A: FAILED}), lambda case: [("alone", "head")] * (len(case.alone.head) < 7))
    assert [request.conditions.seed for _, request in reruns.lab.runner.requests] == list(range(7))


def test_a_case_knows_that_its_test_is_new_or_was_retried(bench):
    lab = bench.pull_request({"old.py": "a"}, {"new.py": "a"}).lab()
    first = recorded({"old.py::a": FAILED, "new.py::a": FAILED})
    first.final["new.py::a"] = "passed"
    old, new = open_cases(Sampler(lab, first, Skips()), first.failures)
    assert (old.alone.base, old.in_order.base, old.first.recovered) == ([], [], False)
    assert (new.alone.base, new.in_order.base, new.first.recovered) == ([Attempt("absent")], [Attempt("absent")], True)
