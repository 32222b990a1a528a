"""Excusing a run's failures clears it only if nothing else was wrong."""

import sys

import pytest
from projects import ADD, BAD_ADD, BAD_HALF, BOTH_BAD, BROKEN, CALC, HALF, INTRODUCED, PYTEST, TESTS

BROKEN_BASE = {"calc.py": BAD_HALF, "test_calc.py": TESTS}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")


@pytest.mark.parametrize("mode", ["run", pytest.param("triage", marks=pytest.mark.slow)])
def test_what_an_excused_failure_kept_from_running(project, mode):
    base = {"calc.py": CALC, "test_calc.py": TESTS, "test_a.py": "import gone\n", "test_b.py": "def test_b(): 1 / 0\n"}
    outcome = getattr(project.pull_request(base, {"calc.py": BAD_ADD}), mode)(command=[*PYTEST, "-x"])
    assert outcome.verdicts == {"test_a.py": BROKEN, "test_b.py::test_b": BROKEN, ADD: INTRODUCED}


@pytest.mark.slow
def test_the_tests_of_a_file_that_failed_to_load_only_once_still_have_to_pass(project):
    tests = f"\n    import luck\n    assert luck.turn()\n{TESTS}"
    outcome = project.pull_request({"calc.py": CALC, "test_calc.py": tests}, {"calc.py": BAD_ADD}).run()
    assert outcome.verdicts == {"test_calc.py": (False, "flaky", "unknown"), ADD: INTRODUCED}


@pytest.mark.parametrize("mode", ["run", pytest.param("triage", marks=pytest.mark.slow)])
def test_a_coverage_gate_behind_an_excused_failure(project, mode):
    project.pull_request(BROKEN_BASE, {"calc.py": BAD_HALF + "\ndef unused():\n    a = 1\n    return a\n"})
    command = [*PYTEST, "-p", "pytest_cov", "--cov=calc", "--cov-fail-under=100", "--cov-report=xml"]
    outcome = getattr(project, mode)(command=command)
    assert (outcome.status, outcome.verdicts) == (1, {HALF: BROKEN})
    assert "Coverage is below" in outcome.problems
    assert 'lines-covered="5"' in (project.root / "coverage.xml").read_text()


@pytest.mark.parametrize(
    ("conftest", "problem"),
    [
        ("import atexit, os\natexit.register(os._exit, 9)\n", "exit status 9"),
        ("def pytest_sessionfinish(session):\n    session.exitstatus = 1\n", "no test explains"),
    ],
)
def test_a_failure_outside_any_test_behind_an_excused_one(project, conftest, problem):
    outcome = project.pull_request(BROKEN_BASE, {"conftest.py": conftest}).run()
    assert (outcome.status, outcome.verdicts) == (1, {HALF: BROKEN})
    assert problem in outcome.problems


@pytest.mark.parametrize(
    "files", [{}, {"conftest.py": "import gone\n"}, {"test_a.py": "import os\n\ndef test_a():\n    os._exit(0)\n"}]
)
def test_a_run_that_tested_nothing_blocks(project, files):
    assert project.pull_request({}, files).run().status == 1


@posix
@pytest.mark.parametrize(
    ("head", "rest", "status", "deployed"),
    [(BAD_HALF + "\n", "true", 0, True), (BAD_HALF + "\n", "exit 3", 1, True), (BOTH_BAD, "true", 1, False)],
    ids=["excused", "later step fails", "regression"],
)
def test_a_wrapper_goes_on_only_after_a_clear_verdict(project, head, rest, status, deployed):
    project.pull_request(BROKEN_BASE, {"calc.py": head})
    outcome = project.run(command=["sh", "-c", f'PYTHONPATH=. pytest && touch "$STATE/deployed" && {rest}'])
    assert outcome.verdicts[HALF] == BROKEN
    assert (outcome.status, (project.state / "deployed").exists()) == (status, deployed)


@posix
def test_triage_runs_the_steps_that_the_failure_cut_off_and_keeps_the_report(project):
    command = ["sh", "-c", "python -m pytest && exit 3"]
    report, status = project.pull_request(BROKEN_BASE).report(command)
    written = report.read_bytes()
    outcome = project.alibi(
        "triage", report, "--exit-status", status, command=command, PYTEST_ADDOPTS=f"--junitxml={report}"
    )
    assert (outcome.status, outcome.verdicts) == (1, {HALF: BROKEN})
    assert "exit status 3" in outcome.problems
    assert report.read_bytes() == written


@posix
@pytest.mark.slow
def test_triage_excuses_a_test_only_in_the_configuration_that_it_examined(project):
    test = "import os, calc\n\ndef test_it():\n    ok = os.environ['DB'] in calc.WORKS\n    assert ok\n"
    project.pull_request({"calc.py": "WORKS = 'b'", "test_a.py": test}, {"calc.py": "WORKS = ''"})
    outcome = project.triage(command=["sh", "-c", "DB=a python -m pytest; DB=b python -m pytest"])
    assert outcome.verdicts == {"test_a.py::test_it": INTRODUCED}
    assert outcome["test_a.py::test_it"]["reproduce"] == "DB=b python -m pytest test_a.py::test_it"


def test_workers_that_collect_different_tests_still_fail_the_run(project):
    test = "import pytest\n\n@pytest.mark.parametrize('x', list(set('abcdefghijklmnop')))\ndef test_it(x): pass\n"
    assert project.pull_request({}, {"test_a.py": test}).run(command=[*PYTEST, "-p", "xdist.plugin", "-n2"]).status == 1


@posix
def test_crashes_and_hangs_name_their_tests_and_the_run_resumes(project):
    tests = """
        import os, signal, time
        from calc import add

        def test_old_abort():
            os.abort()

        def test_killed():
            add(2, 3) == 5 or os.kill(os.getpid(), signal.SIGKILL)
    """
    hang = "import time\n\ndef test_hang():\n    time.sleep(100)\n"
    base = {"calc.py": CALC, "test_a.py": tests, "test_calc.py": TESTS}
    outcome = project.pull_request(base, {"calc.py": BAD_ADD}).run()
    assert outcome.verdicts == {
        "test_a.py::test_old_abort": BROKEN,
        "test_a.py::test_killed": INTRODUCED,
        ADD: INTRODUCED,
    }
    assert "test_a.py:5 in test_old_abort" in outcome["test_a.py::test_old_abort"]["excerpt"]
    assert "out of memory" in outcome["test_a.py::test_killed"]["message"]

    project.commit({"calc.py": CALC, "test_a.py": hang})
    finding = project.run("--test-timeout", 1)["test_a.py::test_hang"]
    assert (finding["blocking"], finding["line"]) == (True, 4)
    assert "hung" in finding["message"]


def test_a_pytest_that_a_test_starts_is_left_alone(project):
    outer = """
        import subprocess, sys

        def test_outer(tmp_path):
            (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
            assert subprocess.call([sys.executable, "-m", "pytest"], cwd=tmp_path) == 1
    """
    outcome = project.pull_request({"test_a.py": outer}).run()
    assert (outcome.status, outcome.verdicts, outcome.result["counts"]["tests"]) == (0, {}, 1)


@pytest.mark.parametrize(
    ("words", "command", "says"),
    [
        (["run"], [], "No test command"),
        (["run"], ["no-such-runner"], "Cannot find the command `no-such-runner`"),
        (["run", "--base", "nowhere"], PYTEST, "Unknown base `nowhere`"),
        (["triage"], [], "No report was given"),
        (["triage", "missing/*.xml"], [], "missing/*.xml"),
        (["triage", "cut.xml"], PYTEST, "cut.xml"),
        (["rerun", ADD, "--times", "0"], PYTEST, "Give 1 or more"),
        (["rerun", "test_calc.py::test_ad", "--times", "2"], PYTEST, f"Did you mean {ADD}?"),
        (["bisect", "test_calc.py::test_gone"], PYTEST, "no test named"),
        (["bisect", "test_calc.py"], PYTEST, "stands for 2 tests"),
    ],
)
def test_bad_input(project, words, command, says):
    project.pull_request(BROKEN_BASE | {"cut.xml": '<testsuite><testcase name="a">'})
    outcome = project.alibi(*words, command=command)
    assert outcome.status == 2
    assert says in outcome.output
    assert outcome.result.get("blocking", True)


def test_a_test_that_ran_only_the_second_time_may_not_pass_on_what_the_base_left(project):
    memo = project.root.parent / "memo"
    tests = f"""
        import pathlib, calc

        def total():
            memo = pathlib.Path({str(memo)!r})
            return int(memo.read_text()) if memo.exists() else calc.add(2, 3)

        def test_broken():
            if calc.add(2, 3) == 5:
                pathlib.Path({str(memo)!r}).write_text("5")
            1 / 0

        def test_total():
            assert total() == 5
    """
    outcome = project.pull_request({"calc.py": CALC, "test_a.py": tests}, {"calc.py": BAD_ADD}).run(
        command=[*PYTEST, "-x"]
    )
    assert (outcome.status, outcome.verdicts) == (1, {"test_a.py::test_broken": BROKEN})
    assert "which an earlier run left behind" in outcome.problems
