"""A runner that Alibi knows only by its reports and a command for one test."""

import pytest
from benches import moment, posix

from ci_alibi.reports.case import Case, CaseFailure, Place
from ci_alibi.runners.driven import DrivenPlan, ParsedRun
from ci_alibi.runners.interface import Invocation
from ci_alibi.runners.template import Template, parse_cases

PASS = '<testsuite><testcase classname="a" name="t"/></testsuite>'
FAILURE = '<testsuite><testcase classname="a" name="t"><failure message="it is off"/></testcase></testsuite>'


def run(bench, script, *options, name=None):
    """The whole command, or with a `name` that test alone."""
    bench.write({"check": script})
    argv = ["sh", "check", *options]
    started = Invocation(process=bench.temp, runner="template", argv=argv, cwd=bench.root, env=bench.env, since=0)
    facts = {"template": ["sh", "check", "{name}"], "reports": ["report.xml"], "same_program": True}
    plan = DrivenPlan(folder=bench.temp, alone=name is not None, facts=facts | {"tests": {"a::t": {"name": name}}})
    return Template(started, bench.root).moved_in(bench.paths, plan).run(plan)


@posix
@pytest.mark.parametrize("writes", [True, False])
def test_a_report_that_this_start_did_not_write_is_not_read(bench, writes):
    bench.write({"report.xml": PASS})
    moment()
    parsed = run(bench, "touch report.xml" * writes, name="t")
    assert (list(parsed.tests), parsed.finished) == (["a::t"] * writes, writes)


@posix
@pytest.mark.parametrize("name", ["", "--all"])
def test_a_name_that_would_not_select_the_test_is_not_run(bench, name):
    assert not run(bench, f"echo '{PASS}' > report.xml", name=name).tests


@posix
@pytest.mark.parametrize(
    ("together", "alone", "options", "trouble"),
    [(1, 1, [], False), (7, 7, [], False), (7, 1, [], True), (137, 137, [], True), (1, 1, ["-PignoreFailures"], True)],
)
def test_a_failure_explains_only_the_status_that_it_gives_alone(bench, together, alone, options, trouble):
    script = f"echo '{FAILURE}' > report.xml; sleep 0.02; [ \"$1\" = t ] && exit {alone}; exit {together}"
    assert bool(run(bench, script, *options).trouble) is trouble


def message(text):
    case = Case("a.Sums", "t", "failed", Place(failures=(CaseFailure("failure", text=text),)))
    return parse_cases([case], ParsedRun()).tests["a.Sums::t"].errors[0].message


def test_an_exit_status_is_no_message():
    assert (message("Command failed with exit code 1"), message("2 is not 3")) == ("", "2 is not 3")


def test_the_tests_own_frame_tells_its_assertions_apart():
    stack = "expected true\n\tat org.junit.Assert.fail(Assert.java:1)\n\tat a.Sums.{}(Sums.java:{})\n"
    assert message(stack.format("first", 1)) == message(stack.format("first", 2)) != message(stack.format("second", 1))


def test_a_pass_on_a_retry_is_a_failure_that_recovered():
    result = parse_cases([Case("a", "t", "flaky")], ParsedRun()).tests["a::t"]
    assert (result.outcome, result.recovered) == ("failed", True)
