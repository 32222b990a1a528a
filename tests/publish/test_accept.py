"""`/alibi accept`, from the comment to the job that is judged again."""

import time
from datetime import timedelta

import msgspec
import pytest
from loopback import REPOSITORY, TOKEN
from loopback.comments import Comments, Pulls
from loopback.issues import Collaborators
from projects import ADD, BAD_ADD, BOTH_BAD, CALC, HALF, PYTEST, TESTS, Project
from publish import ci
from publish.commit import finish
from render.samples import HEAD, NEWER, Page, regression, result

from ci_alibi.cli.steps.accept import answer
from ci_alibi.github.context import Context
from ci_alibi.model.result import Origination, Problem
from ci_alibi.publish.acceptances import Comment, accepted_in

TEST = "tests/test_cart.py::test_total[a b]"
ACCEPT = f"/alibi accept {TEST} The total is meant to change, @all"
COUNTED = "import luck\n\nluck.turn('starts')\n"


@pytest.fixture(autouse=True)
def roles(github, runs):
    github.state(Collaborators).roles |= {"maintainer": "maintain", "helper": "triage"}
    github.tokens[TOKEN].permissions["actions"] = "write"


def failed(runs, *findings, sha=HEAD, ended=-5, **changes):
    run = runs.start(sha, conclusion="failure")
    finish(run, result(*findings or [regression(TEST)], **changes), ended=int(time.time()) + ended)
    return run


@pytest.fixture
def hear(github):
    """The reply to a comment, as a reader sees it."""

    def run(body=ACCEPT, *, edited=False, **details):
        comment = ci.write(github, body, **details)
        comment.edited = comment.created + timedelta(minutes=1) if edited else None
        context = Context(api_url=github.url, repository=REPOSITORY, token=TOKEN)
        answer(context, 7, msgspec.convert(comment.describe(), Comment))
        last = github.state(Comments).on(7)[-1]
        return None if last is comment else Page(last.body).text

    return run


def test_the_workflow_answers_and_has_the_run_judged_again(github, runs, step):
    run = failed(runs)
    event = {"issue": {"number": 7, "pull_request": {}}, "comment": ci.write(github, ACCEPT).describe()}
    assert step("rebuild", "issue_comment", event, settings={}).returncode == 0
    said = Page(github.state(Comments).on(7)[-1].body).text
    assert f"maintainer accepted the failure of {TEST} for commit aaaaaaa" in said and "being judged again" in said
    assert run.attempt == 2


def test_who_and_what_is_refused(runs, hear):
    run = failed(runs)
    assert hear(author="renovate[bot]") is None
    assert hear(f"Shall we?\n{ACCEPT}") is None
    assert "write access" in hear(author="helper")
    assert "Write a new one" in hear(edited=True)
    said = hear("/alibi accept test_total it is meant")
    assert f"Did you mean /alibi accept {TEST} REASON?" in said and f"Still blocking: {TEST}" in said
    assert run.attempt == 1
    assert "being judged again" in hear(f"/alibi accept `{TEST}` it is meant")


def test_a_push_that_races_with_the_comment_is_not_covered(github, runs, hear):
    old = failed(runs)
    github.state(Pulls)[7].head_sha = NEWER
    assert "No job has reported on bbbbbbb yet" in hear()
    new = failed(runs, sha=NEWER, ended=10)
    assert "reported after your comment" in hear()
    assert (old.attempt, new.attempt) == (1, 1)
    assert "for commit bbbbbbb" in hear(seconds_from_now=20)


def test_nothing_is_rerun_while_anything_else_blocks(runs, hear):
    run = failed(runs, regression(TEST), regression("other"))
    crashed = runs.start(HEAD, workflow="Slow", conclusion="failure")
    finish(crashed, result(regression(TEST), job="mac", problems=(Problem(message="It crashed at exit."),)))
    said = hear()
    assert "Still blocking: other." in said and "other than a test's failure blocks mac. It cannot be accepted" in said
    assert run.attempt == 1
    hear("/alibi accept other that too")
    assert (run.attempt, crashed.attempt) == (2, 1)


def test_without_the_permission_to_rerun_it_says_what_to_do(github, runs, hear):
    failed(runs)
    github.tokens[TOKEN].permissions["actions"] = "read"
    assert "re-run the failed jobs of CI" in (said := hear()) and "actions: write" in said


@pytest.mark.slow
def test_a_run_that_was_at_work_is_judged_again_once_when_it_ends(github, runs, hear, step):
    run = failed(runs, ended=-50)
    run.conclusion, run.started = None, run.started - timedelta(minutes=5)
    assert "still at work" in hear(seconds_from_now=-20)
    for _ in range(2):
        run.conclusion = "failure"
        step("rebuild", "workflow_run", {"workflow_run": run.describe()}, settings={})
        assert run.attempt == 2


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).pull_request({"calc.py": CALC, "test_calc.py": TESTS, "conftest.py": COUNTED})


def starts(project):
    return (project.state / "starts").stat().st_size


def test_a_rerun_job_honours_it_without_the_suite(project, github, runs):
    run = runs.start(project.commit({"calc.py": BAD_ADD}))
    assert ci.job(project, github, run, "run", "--budget=0.1").status == 1
    ci.write(github, f"/alibi accept {ADD} Sums are meant to change, @all")
    run.attempt, before = 2, starts(project)
    again = ci.job(project, github, run, "run", "--setup", "echo made > $STATE/built")
    assert (again.status, starts(project), (project.state / "built").exists()) == (0, before, True)
    assert again[ADD]["accepted"] == {"by": "maintainer", "reason": "Sums are meant to change, @all", "comment": 1001}
    assert again.result["github"]["attempt"] == 2


def test_a_namesakes_result_does_not_stand_for_the_job(github, runs):
    run, here = failed(runs, job="test"), Origination(run_id=500, attempt=2, job_id="test")
    context = Context(api_url=github.url, repository=REPOSITORY, token=TOKEN, pull_number=7, origination=here)
    ci.write(github, ACCEPT)
    assert accepted_in(context, "test").earlier
    finish(run, result(regression("other"), job="test"))
    assert not accepted_in(context, "test").earlier


@pytest.mark.parametrize("hidden", ["test", "command"])
def test_what_the_accepted_failure_hid_has_still_to_pass(project, github, runs, hidden):
    command = [*PYTEST, "-x"] if hidden == "test" else ["sh", "-c", "python -m pytest -k add && exit 3"]
    run = runs.start(project.commit({"calc.py": BOTH_BAD}))
    ci.job(project, github, run, "run", "--budget=0.1", command=command)
    ci.write(github, f"/alibi accept {ADD} It is meant")
    run.attempt = 2
    again = ci.job(project, github, run, "run", "--budget=0.1", command=command)
    assert (again.status, again[ADD]["alibi"]) == (1, "accepted")
    assert ("did not run" if hidden == "test" else "exit status 3") in again.problems


@pytest.mark.slow
def test_with_only_the_comment_at_hand_until_it_is_deleted_or_a_commit_is_pushed(project, github, runs):
    def attempt(run):
        run.attempt += 1
        outcome = ci.job(project, github, run, "run", "--comment", command=[*PYTEST, "-x"])
        return outcome, github.state(Comments).by_id[1001].body

    del github.tokens[TOKEN].permissions["actions"]
    run = runs.start(project.commit({"calc.py": BOTH_BAD}), attempt=0)
    assert "`/alibi accept TEST reason`" in attempt(run)[1]
    ci.write(github, f"/alibi accept {ADD} It is meant", seconds_from_now=0)
    assert attempt(run)[0].verdicts[HALF][0]
    second = ci.write(github, f"/alibi accept {HALF} So is this, @all", seconds_from_now=0)
    outcome, comment = attempt(run)
    print(comment)
    assert outcome.status == 0 and comment.startswith("## ✅ Nothing blocks: 2 failing tests were accepted")
    assert "Accepted by: maintainer: So is this, @all" in Page(comment).unfolded
    assert "@all" not in Page(comment).outside_code
    del github.state(Comments).by_id[second.id]
    assert attempt(run)[0].status == 1
    pushed = runs.start(project.commit({"README.md": "More."}), attempt=0)
    assert [attempt(pushed)[0][ADD]["blocking"] for _ in range(2)] == [True, True]
