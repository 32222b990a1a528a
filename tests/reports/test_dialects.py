import subprocess
import sys
from datetime import UTC, datetime
from textwrap import dedent

import pytest

from ci_alibi.model.result import Counts
from ci_alibi.reports.case import CaseFailure
from ci_alibi.reports.junit import read_reports

FAIL = '<failure message="no">trace</failure>'


def case(body="", attributes='classname="c" name="t"'):
    return f"<testcase {attributes}>{body}</testcase>"


def suite(*cases, header='name="s"'):
    return f"<testsuite {header}>{''.join(cases)}</testsuite>"


def outcomes(report):
    return [case.outcome for case in report.cases]


@pytest.mark.parametrize(
    ("attributes", "body", "outcome"),
    [
        ("", "<system-out>error</system-out>", "passed"),
        ("", "<error/>", "failed"),
        ("", "<skipped/>", "skipped"),
        ("", f"<skipped/>{FAIL}", "failed"),
        ("", "<flakyFailure/>", "flaky"),
        ("", f"<flakyError/>{FAIL}", "failed"),
        ("", "<rerunFailure/>", "failed"),
        ('status="run"', "", "passed"),
        ('status="notrun"', "", "skipped"),
        ('status="disabled"', "<system-out>Disabled</system-out>", "skipped"),
        ('status="FAILED"', "", "failed"),
        ('status="notrun"', '<skipped message="SKIP_RETURN_CODE=77"/>', "skipped"),
        ('status="notrun"', '<skipped message="Unable to find executable"/>', "failed"),
    ],
)
def test_outcome(read, attributes, body, outcome):
    assert outcomes(read(suite(case(body, f'name="t" {attributes}')))) == [outcome]


def test_failure_keeps_its_details_and_place(read):
    body = '<error type="E" message="m">one</error><failure>two</failure>'
    [found] = read(suite(case(body, 'classname="c" name="t" line="7"'), header='file="a.js"')).cases
    assert (found.classname, found.name, found.file, found.line, found.source) == ("c", "t", "a.js", 7, 0)
    assert found.failures == (CaseFailure("error", "E", "m", "one"), CaseFailure("failure", "", "", "two"))


def test_failure_without_text_borrows_the_output(read):
    [found] = read(suite(case('<failure message=""/><system-out>expected 5</system-out>'))).cases
    assert found.failures[0].text == "expected 5"


def test_error_outside_any_test_is_a_failed_test(read):
    [found] = read(suite('<error message="no class"/>', header='name="a.B" errors="1"')).cases
    assert (found.name, found.outcome, found.failures[0].message) == ("a.B", "failed", "no class")


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        pytest.param(suite(case(FAIL), case(), header='tests="2"'), ["failed"], id="two tests with one title"),
        pytest.param(suite(case(FAIL), case(), header='tests="1"'), ["flaky"], id="the header counts one"),
        pytest.param(suite(case(), case(FAIL), header='tests="1"'), ["failed"], id="the failure came last"),
        pytest.param(suite(case(FAIL), case("<skipped/>"), header='tests="1"'), ["failed"], id="a skip is no pass"),
        pytest.param(
            suite('<properties><property name="go.version"/></properties>', case(FAIL), case()), ["flaky"], id="go"
        ),
        pytest.param(
            suite(case(FAIL, 'name="t" file="a" line="1"'), case("", 'name="t" file="a" line="1"')),
            ["flaky"],
            id="same file and line",
        ),
        pytest.param(
            suite(case(FAIL, 'name="t" file="a" line="1"'), case("", 'name="t" file="a" line="9"')),
            ["failed", "passed"],
            id="another line",
        ),
        pytest.param(suite(case(FAIL), case(), header='name="pytest" tests="1"'), ["failed"], id="pytest"),
        pytest.param(suite(case(), case(), header='name="pytest" tests="2"'), ["passed"], id="pytest ran it twice"),
        pytest.param(
            suite(case(FAIL), case("", 'classname="d" name="t"'), case(), header='tests="2"'),
            ["flaky", "passed"],
            id="retried after another class",
        ),
        pytest.param(
            suite(suite(case(FAIL), header='hostname="firefox"'), suite(case(), header='hostname="webkit"')),
            ["failed", "passed"],
            id="two browsers",
        ),
    ],
)
def test_repeated_name(read, document, expected):
    assert outcomes(read(document)) == expected


@pytest.mark.parametrize("failing", [0, 1])
def test_failing_in_one_file_and_passing_in_another_is_failed(read, failing):
    [found] = read(*(suite(case(FAIL if number == failing else "")) for number in (0, 1))).cases
    assert (found.outcome, found.source) == ("failed", failing)


@pytest.mark.parametrize(
    ("document", "failed"),
    [
        (suite(case(), header='name="pytest" errors="1"'), 1),
        (suite(case(FAIL), header='name="pytest" failures="2"'), 2),
        (f'<testsuites errors="1">{suite(case())}</testsuites>', 1),
        (suite(case("<flakyFailure/>"), header='failures="9"'), 0),
    ],
)
def test_header_that_counts_more_failures(read, document, failed):
    assert read(document).counts.failed == failed


def test_start_host_and_duration(read):
    report = read(
        suite(header='timestamp="2026-01-02T00:00:00Z" time="1,234.5" hostname="ci"'),
        suite(header='timestamp="2026-01-01T01:00:00+01:00" time="0,25"'),
        "<testsuites>" + suite(header='timestamp="0001-01-01T00:00:00Z" time="2"') + "</testsuites>",
        suite(header='timestamp="soon" time="nan"'),
    )
    assert report.started == datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    assert (report.hostname, report.seconds) == ("ci", 1236.75)


def pytest_report(folder, source, *options):
    (folder / "test_a.py").write_text(dedent(source))
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", "--junitxml=r.xml", *options]
    subprocess.run(command, cwd=folder, capture_output=True)
    return read_reports([str(folder / "r.xml")])


def test_real_pytest__retries_and_teardown(tmp_path):
    source = """\
        import pytest
        tries = []
        @pytest.fixture
        def broken():
            yield
            raise OSError
        def test_twice_over(broken):
            assert False, "\\x1b[31mred\\x1b[0m"
        @pytest.mark.flaky(reruns=2)
        def test_third_time():
            tries.append(1)
            assert len(tries) == 3
        @pytest.mark.flaky(reruns=2)
        def test_never():
            assert False
        def test_fine():
            pass
    """
    report = pytest_report(tmp_path, source, "-o", "junit_family=xunit1")
    assert outcomes(report) == ["failed", "flaky", "failed", "passed"]
    assert report.counts == Counts(tests=4, failed=2, flaky=1)
    first = report.cases[0]
    assert (first.file, first.line, [failure.tag for failure in first.failures]) == (
        "test_a.py",
        7,
        ["failure", "error"],
    )
    assert first.failures[0].message.startswith("AssertionError: red\n")


def test_real_pytest__interrupted_run_is_not_green(tmp_path):
    report = pytest_report(tmp_path, "def test_a(): pass\ndef test_b(): raise KeyboardInterrupt\ndef test_c(): 1 / 0")
    assert [(case.name, case.outcome) for case in report.cases] == [("test_a", "passed"), ("(interrupted)", "failed")]
