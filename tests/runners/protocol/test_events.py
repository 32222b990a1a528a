"""What the probe's events, the shim's and a report's cases are read as."""

import json
from pathlib import Path

import pytest
from benches import recorded

from ci_alibi.model.evidence import NO_MESSAGE, PASSED, Attempt
from ci_alibi.reports.case import Case
from ci_alibi.runners import probe, runner_of
from ci_alibi.runners.events import read_invocation, read_recording
from ci_alibi.runners.failures import Translator
from ci_alibi.runners.interface import CheckoutPaths, RunPlan
from ci_alibi.verdict.chance import failures_of
from ci_alibi.verdict.rest_of_run import unexplained, unseen
from ci_alibi.verdict.signature import Noise

A, B = "a.py::a", "b.py::b"
PATHS, NOISE = CheckoutPaths(home=Path("/home"), root=Path("/copy")), Noise(now=0)
TRANSLATOR = Translator(PATHS, NOISE)
SESSION = {"event": "session", "argv": [], "cwd": "/home", "env": {}, "since": 0}
DETAILS = {"rootdir": "/home", "python": "", "flags": [], "front": []}
PYTEST = SESSION | {"runner": "pytest", "has_namesakes": False, "details": DETAILS}
NODE = SESSION | {"runner": "nodetest", "argv": ["node", "--test"]}


def write(process, events, stack=""):
    process.with_suffix(".events").write_text("".join(json.dumps(event) + "\n" for event in events))
    process.with_suffix(".stack").write_text(stack)
    return read_invocation(process)


def collected(*tests):
    return {"event": "collected", "tests": list(tests)}


def start(test):
    return {"event": "start", "test": test}


def end(test, outcome="failed", message="it is off", phase="call", **more):
    failures = [{"phase": phase, "message": message, **more}] if outcome in ("failed", "retried") else []
    return {"event": "end", "test": test, "outcome": outcome, "seconds": 0, "failures": failures}


def unloaded(file, phase="collect"):
    return end(file, phase=phase) | {"event": "loaded"}


def gates(*hidden):
    return {"event": "gates", "hidden": hidden}


def exits(status, **more):
    return {"event": "exit", "status": status, "stopping": [2], **more}


@pytest.fixture
def of_pytest(tmp_path):
    def read(*events, worker=None):
        if worker:
            write(tmp_path / "worker", [PYTEST | {"parent": "main"}, *worker])
        return read_recording(write(tmp_path / "main", [PYTEST, *events]), None, PATHS, NOISE)

    return read


@pytest.fixture
def of_shim(tmp_path):
    def read(*events):
        return read_recording(write(tmp_path / "main", [NODE, *events]), None, PATHS, NOISE)

    return read


@pytest.mark.parametrize(
    ("events", "explained"),
    [
        ([end(A), exits(1)], True),
        ([end(A), exits(2, stopped=True)], True),
        ([unloaded("b.py"), exits(2)], True),
        ([end(A, "passed"), exits(1)], False),
        ([end(A, "retried"), end(A, "passed"), exits(1)], False),
        ([end(A), exits(2)], False),
        ([end(A, "passed"), exits(2, stopped=True)], False),
        ([end(A), exits(3, stopped=True)], False),
        ([end(A), exits(1, surplus="A plugin failed the run.")], False),
        ([end(A), exits(1, trouble="Exit: enough")], False),
    ],
)
def test_only_failed_tests_explain_pytests_exit_status(of_pytest, events, explained):
    assert (unexplained(of_pytest(collected(A), *events), None) is None) is explained


def test_a_worker_brings_its_failures_and_says_nothing_of_how_the_run_ended(of_pytest):
    recording = of_pytest(worker=[collected(A), end(A), exits(1)])
    assert (list(recording.failures), recording.ending) == ([A], None)


@pytest.mark.parametrize(
    ("events", "hides"),
    [
        ([exits(1)], None),
        ([exits(1, stopped=True)], "the files that come after it"),
        ([gates("a hook"), exits(1)], "a hook"),
    ],
)
def test_what_a_file_that_does_not_load_may_hide(of_pytest, events, hides):
    found = unseen(of_pytest(unloaded("a.py"), collected(), *events))
    assert hides in found if hides else found is None


@pytest.mark.parametrize(
    ("outcomes", "final"),
    [(["passed", "failed"], "failed"), (["failed", "passed"], "failed"), (["retried", "passed"], "passed")],
)
def test_a_test_that_ran_twice_and_failed_once_failed(of_pytest, outcomes, final):
    recording = of_pytest(*(end(A, outcome) for outcome in outcomes))
    assert (recording.attempts[A].outcome, recording.final[A]) == ("failed", final)


@pytest.mark.parametrize("outcome", ["skipped", "xfailed"])
def test_a_test_that_was_skipped_or_expected_to_fail_did_not_pass(of_pytest, outcome):
    assert of_pytest(end(A, outcome)).attempts[A].outcome == outcome


def test_a_test_or_a_file_that_never_ended_crashed(of_pytest, of_shim):
    assert of_pytest(start(A)).attempts[A].crashed
    assert of_pytest(start(A), exits(0, trouble="Exit: enough")).attempts[A].crashed
    assert of_pytest({"event": "loading", "test": "a.py", "file": "a.py"}).attempts["a.py"].crashed
    assert of_shim(start(A)).attempts[A].crashed


def test_the_tests_that_a_replay_lost_and_a_parallel_run_are_known(of_pytest):
    configured = {"event": "configured", "distributes": True, "shuffles": False, "details": {}}
    recording = of_pytest(configured, collected(A) | {"missing": [B]})
    assert (recording.missing, recording.parallel) == ([B], True)


def alike(one, other):
    return failures_of([one]).cover(other.failures)


def test_a_crash_is_the_same_only_with_the_same_signal_and_frame():
    def crash(title="Aborted", function="load", status=None):
        dump = f'Fatal Python error: {title}\n\nCurrent thread 0x1:\n  File "a.py", line 1 in {function}\n'
        return Attempt("failed", (TRANSLATOR.from_crash("" if status else dump, status),))

    assert alike(crash(), crash())
    assert not alike(crash(), crash(title="Segmentation fault"))
    assert not alike(crash(), crash(function="save"))
    assert not alike(crash(status=3), crash(status=-9))


def test_an_error_of_a_finalizer_is_a_stray_one_only_in_pytests_own_words(of_pytest, of_shim):
    warning = "pytest.PytestUnraisableExceptionWarning: in __del__"
    assert of_pytest(end(A, message=warning, wording="pytest")).attempts[A].stray
    assert not of_pytest(end(A, wording="pytest")).attempts[A].stray
    assert not of_shim(end(A, message=warning)).attempts[A].stray


@pytest.mark.parametrize(
    ("events", "explained"),
    [
        ([end(A), exits(1)], True),
        ([end(A), exits(7, failing=None)], True),
        ([end(A), exits(8, failing=[8])], True),
        ([end(A), exits(1, failing=[8])], False),
        ([end(A), exits(7)], False),
        ([end(A, "passed"), exits(1)], False),
        ([end(A, "passed"), exits(7, failing=None)], False),
        ([end(A, "retried"), end(A, "passed"), exits(1)], False),
        ([end(A), exits(1, trouble="A leak.")], False),
    ],
)
def test_only_failed_tests_explain_another_runners_exit_status(of_shim, events, explained):
    assert of_shim(*events).ending.explained is explained


def test_namesakes_fail_in_all_of_their_ways_and_as_often(of_shim):
    once, twice, then_passed = (of_shim(end(A), *more).attempts[A] for more in ([], [end(A)], [end(A, "passed")]))
    assert (then_passed, alike(once, once), alike(once, twice)) == (once, True, False)


def test_a_failure_without_a_message_cannot_be_compared(of_shim):
    assert [of_shim(end(A, message=text)).attempts[A].doubt for text in (None, "it is off")] == [NO_MESSAGE, None]


@pytest.fixture
def of_node(tmp_path):
    def read(*events, **plan):
        (folder := tmp_path / probe.DRIVEN).mkdir()
        probe.inject({}, folder, None, **plan)
        return runner_of(write(folder / "main", [NODE, *events]), tmp_path).read(tmp_path, None, PATHS, NOISE)

    return read


@pytest.mark.parametrize(
    ("events", "hides"),
    [
        ([exits(1)], None),
        ([gates("coverage"), exits(1)], "coverage"),
        ([unloaded("b.py"), exits(1)], "the tests in b.py"),
    ],
)
def test_what_another_runners_failure_may_hide(of_node, events, hides):
    found = unseen(of_node(collected(A), end(A), *events))
    assert hides in found if hides else found is None


def test_a_second_run_sets_aside_only_the_excused_failures_that_hide_nothing(of_node):
    events = collected(A, B), end(A), end(B), unloaded("c.py", "crash"), exits(1)
    assert list(of_node(*events, expected=[A], without=["c.py"]).failures) == [B, "c.py"]


def test_the_tests_that_another_runner_lost_and_its_concurrent_files_are_known(of_node):
    recording = of_node(collected(A, B), end(A), end(B), select=[A, B, "a.py::lost"])
    assert (recording.missing, recording.parallel) == (["a.py::lost"], True)


@pytest.mark.parametrize("session", [PYTEST, NODE], ids=["pytest", "driven"])
def test_only_after_gives_a_runner_that_knows_what_a_run_showed(tmp_path, session):
    (rerun := tmp_path / "rerun").mkdir()
    probe.inject({}, tmp_path, None)
    events = [session, collected(A) | {"files": {"a.py": "/copy/sub/a.py"}}, end(A), exits(1)]
    runner = runner_of(write(tmp_path / "main", events), PATHS.home)
    before = repr(runner)
    first = runner.first_run(1, PATHS, NOISE)
    runner.launch(RunPlan(expected=[A]), PATHS, {}, rerun)
    runner.read(rerun, 1, PATHS, NOISE)
    later = runner.after(None, first)
    assert repr(runner) == before != repr(later)


def test_a_driven_runner_keeps_the_first_order_until_a_replay_comes_out_in_another(tmp_path):
    def ran(*tests):
        return recorded(dict.fromkeys(tests, PASSED))

    one, other = "a.js::one", "a.js::other"
    runner = runner_of(write(tmp_path / "main", [NODE]), tmp_path).after(None, ran(one, other))
    replay, alone = RunPlan(select=[one, other]), RunPlan(select=[one, other], load=[one, other])
    assert runner.after(replay, ran(one, other)).keeps_order
    assert runner.after(alone, ran(other, one)).keeps_order
    assert not runner.after(replay, ran(other, one)).after(replay, ran(one, other)).keeps_order


@pytest.fixture
def as_pytest(tmp_path):
    def match(cases, tests):
        runner = runner_of(write(tmp_path / "main", [PYTEST]), tmp_path)
        return runner.match(cases, recorded({}, collected=tests), PATHS)

    return match


@pytest.mark.parametrize(
    ("outcomes", "final"),
    [
        (["passed", "failed"], "failed"),
        (["failed", "passed"], "failed"),
        (["failed", "flaky"], "failed"),
        (["flaky", "passed"], "passed"),
    ],
)
def test_a_test_that_a_report_has_twice_failed_if_it_did_once(as_pytest, outcomes, final):
    cases = [Case("a", "a", outcome) for outcome in outcomes]
    recording, _ = as_pytest(cases, [A])
    assert (recording.attempts[A].outcome, recording.final[A]) == ("failed", final)


def test_each_test_that_a_reported_name_may_stand_for_needs_an_alibi(as_pytest):
    tests, cases = ["a.b/c.py::t", "a/b/c.py::t"], [Case("a.b.c", "t", "failed"), Case("a.b.c", "u", "failed")]
    recording, unknown = as_pytest(cases, tests)
    assert (list(recording.failures), unknown) == (tests, cases[1:])
