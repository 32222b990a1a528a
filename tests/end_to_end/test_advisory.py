"""With `--advisory`, the command runs and ends as it would without Alibi."""

import pytest
from projects import ADD, BAD_ADD, BAD_HALF, BROKEN, CALC, HALF, TESTS

QUICK = ("--advisory", "--budget=0.1")


@pytest.mark.slow
def test_an_excused_failure_still_stops_the_rest_of_the_command(project):
    project.pull_request({"calc.py": BAD_HALF, "test_calc.py": TESTS})
    outcome = project.run("--advisory", command=["sh", "-c", "python -m pytest && touch $STATE/deployed"])
    assert (outcome.status, outcome.verdicts, outcome.problems) == (1, {HALF: BROKEN}, "")
    assert (outcome.result["advisory"], outcome.result["blocking"]) == (True, False)
    assert "Advisory: the tests' own exit status" in outcome.output and "WOULD CLEAR" in outcome.output
    assert not (project.state / "deployed").exists()


def test_a_disabled_test_runs_and_its_failure_reaches_the_wrapper(project):
    project.pull_request({"calc.py": BAD_HALF, "test_calc.py": TESTS, ".github/disabled-tests.yml": f"- test: {HALF}"})
    outcome = project.run(*QUICK, command=["sh", "-c", "python -m pytest || exit 7"])
    assert (outcome.status, outcome[HALF]["alibi"], outcome.problems) == (7, "disabled", "")


def test_what_would_block_does_not_fail_a_green_command(project):
    project.pull_request({"calc.py": CALC, "test_calc.py": TESTS}, {"calc.py": BAD_ADD})
    outcome = project.run(*QUICK, command=["sh", "-c", "python -m pytest || true"], GITHUB_ACTIONS="true")
    assert (outcome.status, outcome[ADD]["blocking"]) == (0, True)
    assert "::warning" in outcome.output and "::error" not in outcome.output


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("trouble", ["--base=nowhere", "--junit=none.xml"], ids=["before", "after"])
def test_a_failure_of_alibis_own_leaves_the_status_and_runs_the_command_once(project, trouble, status):
    project.pull_request({})
    script = f"cat $STATE/built >> $STATE/ran; exit {status}"
    outcome = project.run(*QUICK, trouble, "--setup", "printf x > $STATE/built", command=["sh", "-c", script])
    assert (outcome.status, (project.state / "ran").read_text()) == (status, "x")
    assert "There is no verdict" in outcome.output and not outcome.result["complete"]


def test_a_setup_that_fails_is_red(project):
    assert project.pull_request({}).run(*QUICK, "--setup", "false", command=["true"]).status == 1


def test_triage_ends_as_the_tests_did(project):
    retried = '<testsuite><testcase classname="a" name="b"><flakyFailure message="x"/></testcase></testsuite>'
    project.pull_request({"red.xml": retried.replace("flakyFailure", "failure"), "green.xml": retried})

    def status(*words):
        return project.alibi("triage", "--advisory", *words, command=[]).status

    assert [status("red.xml"), status("red.xml", "--exit-status=256"), status("green.xml", "--base=no")] == [1, 1, 0]
    assert [status("gone.xml", "--exit-status=0"), status("gone.xml")] == [0, 2]
