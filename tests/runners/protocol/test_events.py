"""What the probe's events, the gate's and a report's cases are read as."""

import json
from pathlib import Path

import pytest
from benches import recorded

from ci_alibi.model.evidence import UNTOLD, Attempt
from ci_alibi.reports.case import Case
from ci_alibi.runners import probe
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.pytest.events import read_recording
from ci_alibi.runners.pytest.failures import Translator
from ci_alibi.runners.pytest.invocation import read_invocation
from ci_alibi.runners.pytest.junit import as_recorded
from ci_alibi.runners.shim import events as gate
from ci_alibi.runners.shim.runner import Shimmed
from ci_alibi.verdict.comparison import ways
from ci_alibi.verdict.rest_of_run import unexplained, unseen
from ci_alibi.verdict.signature import Noise

A, B = "a.py::a", "b.py::b"
TRANSLATOR = Translator(Noise(now=0), lambda file: None, str)
SESSION = {"event": "session", "pid": 1, "since": 0, "python": "", "cwd": "", "rootdir": "", "hash_seed": None}
SESSION |= {"flags": [], "args": [], "env": {}, "path": [], "front": [], "is_main": True}


def write(process, events, stack=""):
    process.with_suffix(".events").write_text("".join(json.dumps(event) + "\n" for event in events))
    process.with_suffix(".stack").write_text(stack)
    return process


def collected(*tests):
    return {"event": "collected", "tests": tests, "missing": [], "files": {}, "env": {}}


def start(test):
    return {"event": "start", "test": test}


def end(test, outcome="failed", message="it is off", phase="call", **more):
    failures = [{"phase": phase, "message": message}] * (outcome in ("failed", "retried"))
    return {"event": "end", "test": test, "outcome": outcome, "seconds": 0, "failures": failures, **more}


def unloaded(file, event="loaded", phase="collect"):
    return end(file, phase=phase, file=file) | {"event": event}


def exits(status, **more):
    return {"event": "exit", "status": status, "error": "", "trouble": "", **more}


@pytest.fixture
def of_pytest(tmp_path):
    def read(*events, worker=None):
        if worker:
            write(tmp_path / "worker", [SESSION | {"parent": "main"}, *worker])
        main = write(tmp_path / "main", [SESSION | {"parent": None}, *events])
        return read_recording(read_invocation(main), None, TRANSLATOR)

    return read


@pytest.fixture
def of_gate(tmp_path):
    def read(*events, failing_status=1):
        return gate.read_recording(write(tmp_path / "main", events), None, TRANSLATOR, failing_status)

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
        ([end(A), exits(1, unexplained=1)], False),
        ([end(A), exits(1, error="Exit: enough")], False),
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
        ([{"event": "gates", "hidden": ["a hook"], "coverage": False}, exits(1)], "a hook"),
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


def test_a_test_or_a_file_that_never_ended_crashed(of_pytest, of_gate):
    assert of_pytest(start(A)).attempts[A].crashed
    assert of_pytest(start(A), exits(0, error="Exit: enough")).attempts[A].crashed
    assert of_pytest({"event": "collecting", "test": "a.py", "file": "a.py"}).attempts["a.py"].crashed
    assert of_gate(start(A)).attempts[A].crashed


def test_the_tests_that_a_replay_lost_and_a_parallel_run_are_known(of_pytest):
    configured = {"event": "configured", "distributes": True, "shuffles": False}
    recording = of_pytest(configured, collected(A) | {"missing": [B]})
    assert (recording.missing, recording.parallel) == ([B], True)


def alike(one, other):
    return ways([one]).cover(other.failures)


def test_a_crash_is_the_same_only_with_the_same_signal_and_frame():
    def crash(title="Aborted", function="load", status=None):
        dump = f'Fatal Python error: {title}\n\nCurrent thread 0x1:\n  File "a.py", line 1 in {function}\n'
        return Attempt("failed", (TRANSLATOR.from_crash("" if status else dump, status),))

    assert alike(crash(), crash())
    assert not alike(crash(), crash(title="Segmentation fault"))
    assert not alike(crash(), crash(function="save"))
    assert not alike(crash(status=3), crash(status=-9))


def test_an_error_of_a_finalizer_is_a_stray_one(of_pytest):
    assert of_pytest(end(A, message="pytest.PytestUnraisableExceptionWarning: in __del__")).attempts[A].stray
    assert not of_pytest(end(A)).attempts[A].stray


@pytest.mark.parametrize(
    ("events", "failing_status", "explained"),
    [
        ([end(A), exits(1)], 1, True),
        ([end(A), exits(7)], 0, True),
        ([end(A), exits(7)], 1, False),
        ([end(A, "passed"), exits(1)], 1, False),
        ([end(A, recovered=True), exits(1)], 1, False),
        ([end(A), exits(1, trouble="A leak.")], 1, False),
    ],
)
def test_only_failed_tests_explain_another_runners_exit_status(of_gate, events, failing_status, explained):
    assert of_gate(*events, failing_status=failing_status).ending.explained is explained


def test_namesakes_fail_in_all_of_their_ways_and_as_often(of_gate):
    once, twice, then_passed = (of_gate(end(A), *more).attempts[A] for more in ([], [end(A)], [end(A, "passed")]))
    assert (then_passed, alike(once, once), alike(once, twice)) == (once, True, False)


def test_a_failure_without_a_message_cannot_be_compared(of_gate):
    assert [of_gate(end(A, message=text)).attempts[A].doubt for text in ("", "it is off")] == [UNTOLD, None]


@pytest.fixture
def of_node(tmp_path):
    def read(*events, **plan):
        (tmp_path / "gates").mkdir()
        probe.inject({}, tmp_path / "gates", None, **plan)
        process = write(tmp_path / "gates/main", events)
        begun = gate.Start(
            process=process, tool="nodetest", argv=["node", "--test"], cwd=str(tmp_path), env={}, since=0
        )
        return Shimmed(begun, tmp_path).read(tmp_path, None, CheckoutPaths(home=tmp_path, root=tmp_path), Noise(now=0))

    return read


@pytest.mark.parametrize(
    ("events", "hides"),
    [
        ([exits(1)], None),
        ([exits(1, gates=["coverage"])], "coverage"),
        ([unloaded("b.py", "group"), exits(1)], "the tests in b.py"),
    ],
)
def test_what_another_runners_failure_may_hide(of_node, events, hides):
    found = unseen(of_node(collected(A), end(A), *events))
    assert hides in found if hides else found is None


def test_a_second_run_sets_aside_only_the_excused_failures_that_hide_nothing(of_node):
    events = collected(A, B), end(A), end(B), unloaded("c.py", "group", "crash"), exits(1)
    assert list(of_node(*events, expected=[A], without=["c.py"]).failures) == [B, "c.py"]


def test_the_tests_that_another_runner_lost_and_its_concurrent_files_are_known(of_node):
    recording = of_node(collected(A, B), end(A), end(B), select=[A, B, "a.py::lost"])
    assert (recording.missing, recording.parallel) == (["a.py::lost"], True)


@pytest.mark.parametrize(
    ("outcomes", "final"),
    [
        (["passed", "failed"], "failed"),
        (["failed", "passed"], "failed"),
        (["failed", "flaky"], "failed"),
        (["flaky", "passed"], "passed"),
    ],
)
def test_a_test_that_a_report_has_twice_failed_if_it_did_once(outcomes, final):
    cases = [Case("a", "a", outcome) for outcome in outcomes]
    recording, _ = as_recorded(cases, recorded({}, collected=[A]), "", TRANSLATOR, Path())
    assert (recording.attempts[A].outcome, recording.final[A]) == ("failed", final)


def test_each_test_that_a_reported_name_may_stand_for_needs_an_alibi():
    tests, cases = ["a.b/c.py::t", "a/b/c.py::t"], [Case("a.b.c", "t", "failed"), Case("a.b.c", "u", "failed")]
    recording, unknown = as_recorded(cases, recorded({}, collected=tests), "", TRANSLATOR, Path())
    assert (list(recording.failures), unknown) == (tests, cases[1:])
