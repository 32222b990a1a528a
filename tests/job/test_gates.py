"""A gate that is no worse than on the base has an alibi. With the real pytest and pytest-cov."""

import pytest
from benches import blocks, disabling, posix, problems
from projects import CALC, PYTEST, TESTS

from ci_alibi.job.first_run import Excused
from ci_alibi.job.from_command import run_again, run_command

GATE = "the coverage gate"
COV = [*PYTEST, "-p", "pytest_cov", "--cov=calc"]
STRICT = [*COV, "--cov-fail-under=100"]
UNUSED = "\ndef unused():\n    return 1\n"
BELOW = {"calc.py": CALC + UNUSED, "test_calc.py": TESTS}
HOOK = "def pytest_sessionfinish(session):\n    session.exitstatus = 1\n"
slow = pytest.mark.slow


def run(bench, base, head=None, command=STRICT, **options):
    job = bench.pull_request(base, head).job(command, **options)
    run_command(job)
    return job


@posix
def test_a_gate_that_is_as_red_on_the_base_is_excused_and_the_next_step_runs(bench):
    job = run(bench, BELOW, command=["sh", "-c", f"{' '.join(STRICT)} && touch next"])
    assert (blocks(job), problems(job), (bench.root / "next").exists()) == ({GATE: False}, "", True)
    assert "83.33%" in job.writer.so_far.findings[0].reason


def test_a_threshold_in_a_file_that_the_change_raises(bench):
    config = "[report]\nfail_under = {}\n"
    job = run(bench, BELOW | {".coveragerc": config.format(80)}, {".coveragerc": config.format(90)}, COV)
    assert "tightens the gate, which is 80% there" in problems(job)


def test_a_threshold_that_the_change_passes_to_the_command(bench):
    job = run(
        bench,
        BELOW | {"tests/notes.txt": "pytest --cov-fail-under 80"},
        {"tests/notes.txt": "pytest --cov-fail-under 100"},
    )
    assert "sets --cov-fail-under in tests/notes.txt" in problems(job)


def test_an_excused_gate_hides_no_other(bench):
    job = run(bench, BELOW | {"conftest.py": ""}, {"conftest.py": HOOK})
    assert (blocks(job), "no test explains" in problems(job)) == ({GATE: False}, True)


@posix
def test_a_gate_that_one_run_excused_is_judged_anew_in_another(bench):
    job = bench.pull_request(BELOW, {"calc.py": CALC + UNUSED * 2}).job(["sh", "-c", f"{' '.join(STRICT)} && true"])
    run_again(job, Excused(frozenset([GATE])), "its later steps did not run")
    assert "worse than on the base" in problems(job)


def test_no_data_on_either_commit_is_no_figure(bench):
    job = run(bench, BELOW, command=[*PYTEST, "-p", "pytest_cov", "--cov=gone", "--cov-fail-under=50"])
    assert "No coverage was measured" in problems(job)


@posix
@slow
def test_a_command_may_expect_a_gate_to_fail(bench):
    job = run(bench, BELOW, {"calc.py": CALC + UNUSED * 2}, ["sh", "-c", f"{' '.join(STRICT)} || true"])
    assert not job.writer.blocking


@pytest.mark.parametrize(("more", "blocking"), [pytest.param(0, False, marks=slow), (1, True)])
def test_warnings_are_counted_behind_an_excused_failure(bench, more, blocking):
    test = "import warnings\ndef test_old():\n    for n in range({}): warnings.warn(str(n))\n    assert 0\n"
    command = [*PYTEST, "-p", "no:skipping", "--max-warnings=1"]
    head = {"test_a.py": test.format(2 + more) + "\n"}
    job = run(bench, {"test_a.py": test.format(2)}, head, command, policy=disabling("test_a.py::test_old"))
    assert (job.writer.blocking, "That is worse than on the base" in problems(job)) == (blocking,) * 2
