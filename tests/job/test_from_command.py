"""The command's exit status is accounted for, with the real pytest and no investigation."""

import sys

import pytest
from benches import blocks, disabling, posix, problems

from ci_alibi.job.first_run import Excused
from ci_alibi.job.from_command import run_again, run_command
from ci_alibi.job.on_request import rerun

pytestmark = posix
OLD = "test_a.py::test_old"
FAILS, PASSES = "def test_old(): assert 0\n", "def test_it(): pass\n"
# Without that plugin a disabled test runs. Its failure is then excused at once.
PYTEST = "pytest -p no:skipping"


def run(bench, files, command, **options):
    job = bench.pull_request(files).job(["sh", "-c", command] if isinstance(command, str) else command, **options)
    assert run_command(job) is None
    return job


@pytest.mark.parametrize("status", [1, 9])
def test_the_process_has_to_end_as_pytest_meant_to(bench, status):
    files = {"test_a.py": FAILS, "conftest.py": f"import atexit, os\natexit.register(os._exit, {status})\n"}
    job = run(bench, files, PYTEST.split(), policy=disabling(OLD))
    assert (blocks(job), job.writer.blocking) == ({OLD: False}, True)


def test_but_an_exit_handler_may_repeat_the_status_of_the_tests(bench):
    repeats = "import atexit, os\ndef pytest_sessionfinish(session): atexit.register(os._exit, session.exitstatus)\n"
    job = run(bench, {"test_a.py": FAILS, "conftest.py": repeats}, PYTEST.split(), policy=disabling(OLD))
    assert (blocks(job), job.writer.blocking) == ({OLD: False}, False)


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("old", [FAILS, "import os\ndef test_old(): os._exit(1)\n"], ids=["fails", "crashes"])
def test_the_step_after_an_excused_failure_runs_and_counts(bench, old, status):
    job = run(bench, {"test_a.py": old + PASSES}, f"{PYTEST} && touch next && exit {status}", policy=disabling(OLD))
    assert (blocks(job), job.writer.blocking, (bench.root / "next").exists()) == ({OLD: False}, bool(status), True)


def test_so_does_the_rest_of_a_script_that_calls_pytest(bench):
    script = "import pytest, sys\nsys.exit(pytest.main(['-p', 'no:skipping']) or 1)"
    job = run(bench, {"test_a.py": FAILS}, [sys.executable, "-c", script], policy=disabling(OLD))
    assert "the command ended with exit status 1" in problems(job)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"test_a.py": FAILS}, ""),
        ({"test_a.py": "import luck\ndef test_old(): assert luck.turn()"}, "-p pytest_rerunfailures --reruns 1"),
        ({"test_a.py": PASSES, "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 1"}, ""),
    ],
    ids=["a failure", "a pass on a retry", "a gate"],
)
def test_no_step_follows_a_run_that_blocks(bench, files, options):
    job = run(bench, files, f"python -m pytest {options} && touch next", budget=0)
    assert (job.writer.blocking, (bench.root / "next").exists()) == (True, False)


def test_a_gate_fails_a_run_in_which_every_test_passed(bench):
    files = {"test_a.py": PASSES, "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 1"}
    assert "no test explains" in problems(run(bench, files, ["pytest"]))


def test_a_command_may_expect_a_run_of_no_tests_but_not_only_that(bench):
    job = run(bench, {"test_a.py": PASSES}, "pytest -k none || true")
    assert "No test ran" in problems(job)
    job = bench.job(["sh", "-c", "pytest -k none || pytest"])
    assert (run_command(job), job.writer.blocking) == (None, False)


def test_a_death_with_exit_status_0_is_no_pass(bench):
    dies = "import os\ndef pytest_sessionfinish(): os._exit(0)\n"
    assert "died" in problems(run(bench, {"test_a.py": PASSES, "conftest.py": dies}, ["pytest"]))


@pytest.mark.parametrize(
    ("script", "budget", "problem"), [("true", 60, ""), ("true", 0, "the budget ended"), ("exit 3", 60, "status 3")]
)
def test_a_command_that_has_to_run_again_has_to_succeed(bench, script, budget, problem):
    job = bench.pull_request({}).job(["sh", "-c", script], budget=budget)
    run_again(job, Excused(), "its later steps did not run")
    assert (job.writer.blocking, problem in problems(job)) == (bool(problem), True)


def test_a_rerun_on_request_that_only_skips_is_no_pass(bench):
    job = bench.pull_request({"test_a.py": "import pytest\ndef test_old(): pytest.skip()"}).job(["pytest"])
    rerun(job, [OLD], 1)
    assert f"No run of {OLD} counts" in problems(job)


def test_a_rerun_that_fails_only_in_order_is_reproduced_in_order(bench):
    tests = "LEFT = []\ndef test_first(): LEFT.append(1)\ndef test_old(): assert not LEFT\n"
    job = bench.pull_request({"test_a.py": tests}).job(["pytest"])
    rerun(job, [OLD], 1, in_order=1)
    (finding,) = job.writer.so_far.findings
    assert f"FAILED {OLD}" in bench.shell(finding.reproduce).stdout
