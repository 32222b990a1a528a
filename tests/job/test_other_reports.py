"""With --junit, a runner that Alibi does not see counts beside one that it sees."""

import pytest
from benches import blocks, disabling, posix

from ci_alibi.job.from_command import run_command
from ci_alibi.job.other_reports import OtherReports

pytestmark = posix
OLD = "test_a.py::test_old"
TESTS = {"test_a.py": "def test_old(): assert 0\ndef test_it(): pass\n"}
PYTEST = "pytest -p no:skipping"
OWN = f"{PYTEST} --junitxml=build/own.xml"


def writes(name, failure="<failure>it is off</failure>", file="other", classname="test_a"):
    case = f'<testcase classname="{classname}" name="{name}">{failure}</testcase>'
    return f"echo '<testsuite>{case}</testsuite>' > build/{file}.xml"


@pytest.mark.parametrize(
    ("script", "others", "tests"),
    [
        (f"{OWN} && {writes('adds', '')}", {}, 3),
        (f"{OWN} && mv build/own.xml build/moved.xml", {}, 2),
        (f"{OWN} && {writes('adds')} && false", {"test_a::adds": True}, 3),
        (f"{OWN} && {writes('test_it', file='own')}", {"test_a::test_it": True}, 3),
        (f"{OWN} && {writes('test_old')}", {"test_a::test_old": False}, 3),
        (f"{PYTEST} && {writes('test_old')}", {"test_a::test_old": False}, 3),
    ],
    ids=["passes", "own report moved", "fails", "own report overwritten", "same name", "same name, no own report"],
)
def test_each_reported_test_counts_once(bench, script, others, tests):
    job = bench.pull_request(TESTS).job(["sh", "-c", script], policy=disabling(OLD))
    bench.shell(f"mkdir build; {writes('stale', file='earlier')}")
    run_command(job, OtherReports(job, ["build/*.xml", "none/*.xml"]).judge)
    result = job.writer.so_far
    assert (blocks(job), result.counts.tests, result.problems) == ({OLD: False} | others, tests, ())
