"""A report may lack the base's tests only if they are gone, or pass."""

import pytest
from benches import disabling, moment, posix

from ci_alibi.job.from_template import triage_by_template
from ci_alibi.reports.junit import read_reports

pytestmark = posix
# A line of a file in specs/ is a test, or BROKEN. A file that does not load is left out of the report.
RUNNER = """
    [ -z "$1" ] || sleep $(cat nap)
    status=${1:+$NOT_FOUND} cases=""
    for file in ${2:-specs/*}; do
        [ -f $file ] || { status=4; continue; }
        grep -q BROKEN $file && { broken=1; continue; }
        for name in $(eval echo $(cat $file)); do
            [ "${1:-$name}" = $name ] || continue
            [ -z "$1" ] && grep -qx $name elsewhere && continue
            failure="" status=${status#$NOT_FOUND}
            grep -qx $name failing && failure="<failure>it is off</failure>" broken=1
            cases="$cases<testcase classname='c' name='$name' file='$file'>$failure</testcase>"
        done
    done
    mkdir -p build; echo "<testsuite>$cases</testsuite>" > build/report.xml
    exit ${broken:-${status:-0}}
"""
BASE = {
    "check": RUNNER,
    "specs/a": "old",
    "specs/b": "sums $(seq -f n%g $(cat count))",
    "count": "2",
    "nap": "0",
    "failing": "old\n",
    "elsewhere": "",
}
BY_NAME, BY_FILE = ["sh", "check", "{name}"], ["sh", "check", "{name}", "{file}"]


def problem(bench, change, template=BY_NAME, not_found=0, budget=600):
    bench.env["NOT_FOUND"] = str(not_found)
    bench.pull_request(BASE, change)
    job, since = bench.job(["sh", "check"], policy=disabling("c::old"), budget=budget), moment()
    assert bench.shell("sh check").returncode == 1
    triage_by_template(job, read_reports(["build"]), 1, template, ["build/*.xml"], since)
    return " ".join(f"{each.message} {each.remedy}" for each in job.writer.so_far.problems)


@pytest.mark.parametrize(
    ("change", "how", "says"),
    [
        ({"specs/b": "BROKEN"}, {}, "lacks c::sums. Asked for it"),
        ({"specs/b": "BROKEN sums n1 n2"}, {"not_found": 1}, "nothing shows that this change removes it"),
        ({"specs/any": "BROKEN", "specs/a": "old new"}, {}, "fails here and not on the base"),
        ({"specs/test_c.sh": "BROKEN", "specs/a": "old new"}, {"template": BY_FILE}, "in specs/test_c.sh"),
        ({"specs/test_c.sh": "BROKEN"}, {"not_found": 1}, "adds specs/test_c.sh"),
        ({"elsewhere": "sums\n", "failing": "old\nsums\n", "specs/a": "old new"}, {}, "fails when --rerun runs it"),
        ({"elsewhere": "sums\n"}, {}, "keeps, such as c::sums"),
        ({"specs/b": "n1 n2", "specs/c": "BROKEN sums"}, {"not_found": 1}, "lacks c::sums, and nothing shows"),
        ({"count": "1", "nap": "60"}, {"budget": 2}, "Raise `budget`"),
    ],
)
def test_a_lost_test_blocks(bench, change, how, says):
    assert says in problem(bench, change, **how)


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({"count": "1"}, {}),
        pytest.param({"elsewhere": "sums\n", "specs/a": "old new"}, {}, marks=pytest.mark.slow),
        pytest.param({"specs/b": None}, {"template": BY_FILE}, marks=pytest.mark.slow),
        pytest.param({"specs/b": "totals n1 n2"}, {"not_found": 1}, marks=pytest.mark.slow),
        pytest.param({"specs/b": None, "specs/test_b.sh": BASE["specs/b"]}, {"not_found": 1}, marks=pytest.mark.slow),
        pytest.param({"specs/test_helpers.sh": ""}, {}, marks=pytest.mark.slow),
    ],
    ids=["a generated name goes", "another shard", "a file goes", "renamed", "moved", "a helper"],
)
def test_a_change_of_the_tests_does_not(bench, change, how):
    assert problem(bench, change, **how) == ""


@pytest.mark.slow
def test_the_remedy_is_a_status_that_tells_a_missing_test_from_a_failure(bench):
    """The first row above follows it."""
    assert "have the runner exit with 0" in problem(bench, {"count": "1"}, not_found=1)
