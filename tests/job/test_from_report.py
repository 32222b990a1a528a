"""A report and an exit status are all that is known of the first run."""

import os
import time

import pytest
from benches import as_asked, blocks, disabling, moment, posix, problems
from projects import PYTEST

from ci_alibi.job.from_report import triage
from ci_alibi.job.from_template import triage_by_template
from ci_alibi.job.match import match
from ci_alibi.model.evidence import PASSED
from ci_alibi.model.recording import Recording
from ci_alibi.reports.case import Case
from ci_alibi.reports.junit import read_reports

OLD = "test_a.py::test_old"
FAILS = "def test_old(): assert 0\n"
FAILURE = '<testcase classname="test_a" name="test_old"><failure message="it is off"/></testcase>'
PASS = '<testcase classname="test_a" name="test_it"/>'


def report(bench, cases):
    (file := bench.state / "report.xml").write_text(f'<testsuite time="60">{cases}</testsuite>')
    return read_reports([str(file)])


def triaged(bench, files, cases, status, command):
    """The lists excuse OLD."""
    job = bench.pull_request(files).job(command, policy=disabling(OLD))
    triage(job, report(bench, cases), status)
    return job


@pytest.mark.parametrize(
    ("cases", "status", "problem"),
    [(FAILURE, 1, ""), (PASS, 0, ""), (FAILURE, 2, "status 2"), (PASS, 1, "status 1"), ("", 0, "No test ran")],
)
def test_without_a_command_only_a_failed_test_explains_status_1(bench, cases, status, problem):
    job = triaged(bench, {}, cases, status, [])
    assert (job.writer.blocking, problem in problems(job)) == (bool(problem), True)


@pytest.mark.parametrize(("status", "blocking"), [(1, False), (2, True), (3, True)])
def test_with_pytest_for_a_command_too(bench, status, blocking):
    job = triaged(bench, {"test_a.py": FAILS}, FAILURE, status, PYTEST)
    assert (blocks(job), job.writer.blocking) == ({OLD: False}, blocking)


@posix
@pytest.mark.parametrize(
    ("script", "status", "problem"),
    [
        ("pytest && true", 2, ""),
        ("pytest && true", 139, "status 139"),
        ("pytest && exit 3", 1, "status 3"),
        ("true", 2, "status 2"),
    ],
)
def test_a_longer_command_may_not_have_died_and_has_to_get_to_its_end(bench, script, status, problem):
    job = triaged(bench, {"test_a.py": FAILS}, FAILURE, status, ["sh", "-c", script])
    assert (job.writer.blocking, problem in problems(job)) == (bool(problem), True)


def test_a_failure_that_the_command_does_not_collect_blocks(bench):
    job = triaged(bench, {"test_a.py": FAILS}, FAILURE + FAILURE.replace("test_old", "test_lost"), 1, PYTEST)
    assert blocks(job) == {OLD: False, "test_a::test_lost": True}


def test_without_an_exit_status_a_second_run_has_to_show_it(bench):
    files = {"test_a.py": FAILS, "conftest.py": "import atexit, os\natexit.register(os._exit, 9)\n"}
    assert "exit status 9" in problems(triaged(bench, files, FAILURE, None, PYTEST))


def test_a_report_does_not_show_a_coverage_gate(bench):
    command = [*PYTEST, "-p", "pytest_cov", "--cov=.", "--cov-fail-under=100"]
    job = bench.pull_request({"test_a.py": FAILS}, {"unused.py": "a = 1"}).job(command, policy=disabling(OLD))
    triage(job, report(bench, FAILURE), 1)
    assert "worse than on the base" in problems(job)


def test_a_file_from_the_time_of_the_reported_run_is_a_leftover(bench):
    memo = bench.outside / "memo"
    bench.pull_request({"test_a.py": f"{FAILS}def test_it(): open({str(memo)!r}).close()\n"})
    memo.touch()
    job = bench.job(PYTEST, policy=disabling(OLD))
    written = report(bench, FAILURE)
    os.utime(written.files[0], (time.time() + 30,) * 2)
    triage(job, written, 1)
    assert "left behind" in problems(job)


def test_a_reported_failure_stays_one_although_another_runners_own_run_passes(bench):
    tests = dict.fromkeys(["a.js::adds", "b.js::adds", "a.js::halves"], PASSED)
    job = bench.pull_request({}).job()
    launcher = bench.launcher(as_asked(tests), job=job)
    cases = [Case("test", "adds", "failed"), Case("test", "halves", "flaky"), Case("c", "halves", "failed")]
    recording, unknown, _ = match(job, launcher, cases)
    assert recording.final == {"a.js::adds": "failed", "b.js::adds": "failed", "a.js::halves": "passed"}
    assert (recording.failures.keys(), unknown) == (tests.keys(), cases[2:])
    launcher.runner.play = lambda *_: Recording()
    assert match(job, launcher, cases)[1] == cases


@posix
@pytest.mark.parametrize(
    ("script", "cases", "status", "problem"),
    [
        ("sh check", FAILURE, 1, ""),
        ("sh check", FAILURE, 137, "status 137"),
        ("sh check", PASS, 1, "status 1"),
        ("sh check", FAILURE.replace("<failure", "<flakyFailure"), 1, "no test explains"),
        ("sh check -PignoreFailures", FAILURE, 1, "no test explains"),
        ("sh check --bail", FAILURE, 1, "`--bail` may have kept"),
        ("sh check pytest -qx", FAILURE, 1, "`-qx` may have kept"),
        ("sh check --no-fail-fast --maxfail=0 -x lint", FAILURE, 1, ""),
        ("sh check && deploy", FAILURE, 1, "later steps"),
        ("sh all", FAILURE, None, "later part of the command"),
        ("sh all; sh more", FAILURE, 1, "outside any test"),
        ("npm test", FAILURE, 1, "later part of the command"),
    ],
)
def test_with_a_template_the_runner_alone_has_to_explain_the_status(bench, script, cases, status, problem):
    check = f"echo '<testsuite>{cases}</testsuite>' > \"$STATE/report.xml\"; exit 1"
    package = '{"scripts": {"test": "sh check", "posttest": "deploy"}}'
    bench.pull_request({"check": check, "all": "sh check", "package.json": package})
    (bench.outside / "npm").write_text("#!/bin/sh\nsh check")
    (bench.outside / "npm").chmod(0o755)
    bench.env["PATH"] = f"{bench.outside}:{bench.env['PATH']}"
    job, first = bench.job(["sh", "-c", script], policy=disabling(OLD)), report(bench, cases)
    triage_by_template(job, first, status, ["sh", "check", "{name}"], [str(first.files[0])], moment())
    assert (job.writer.blocking, problem in problems(job)) == (bool(problem), True)
