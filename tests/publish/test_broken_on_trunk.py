"""Failed jobs that the base's jobs do not excuse."""

import pytest
from publish.commit import log
from render.samples import BASE, HEAD

from ci_alibi.github.client import Rest
from ci_alibi.github.context import Context
from ci_alibi.github.external import ExternalCheck
from ci_alibi.github.pulls import get_pull
from ci_alibi.github.runs import WorkflowJob, jobs_of, runs_of
from ci_alibi.publish.failed_jobs import FailedJobs

OLD = "src/cart.py:3:1: F401 `os` imported but unused"
NEW = "src/cart.py:4:1: F401 `re` imported but unused"
FAILS = {"name": "lint", "conclusion": "failure", "log": log(OLD)}


@pytest.fixture
def rest(github, runs, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    return Rest(Context.from_env(github.env()))


def on_trunk(runs, **details):
    return runs.start(BASE, **{"event": "push", "branch": "main", "conclusion": "failure"} | details)


def alibi(rest, job=None):
    pull = get_pull(rest, 7)
    (run,) = runs_of(rest, pull.head, HEAD)
    return FailedJobs(rest, pull).judge_job(run, job or jobs_of(rest, run)[0], BASE).alibi


def test_the_same_failure_of_the_same_job_is_broken_on_trunk(rest, runs):
    runs.start(HEAD).job(**FAILS)
    on_trunk(runs).job(**FAILS)
    control = alibi(rest)
    assert control == "broken-on-base"


UNEXCUSED = {
    "the base passes, with the error in its log": ({}, [{"conclusion": "success"}]),
    "the base was cancelled": ({}, [{"conclusion": "cancelled"}]),
    "the base ran out of time": ({}, [{"conclusion": "timed_out"}]),
    "the base has two jobs of that name": ({}, [{}, {"conclusion": "success"}]),
    "another job fails on the base": ({}, [{"name": "build"}]),
    "a job with a longer name fails on the base": ({}, [{"name": "lint (docs)"}]),
    "the base failed in another step": ({}, [{"step": "Other"}]),
    "the base has no log": ({}, [{"log": None, "annotation": OLD}]),
    "it has one more error": ({"log": log(OLD, NEW)}, [{}]),
    "it was cancelled": ({"conclusion": "cancelled"}, [{}]),
    "it ran out of time": ({"conclusion": "timed_out"}, [{}]),
    "only an annotation has its error": ({"log": None, "annotation": OLD}, [{}]),
}


@pytest.mark.parametrize(("here", "there"), UNEXCUSED.values(), ids=UNEXCUSED)
def test_a_job_is_not_broken_on_trunk(rest, runs, here, there):
    runs.start(HEAD).job(**FAILS | here)
    trunk = on_trunk(runs)
    for twin in there:
        trunk.job(**FAILS | twin)
    assert alibi(rest) is None


def test_only_a_push_of_the_same_workflow_is_the_trunks(rest, runs):
    runs.start(HEAD).job(**FAILS)
    for other in ({"event": "pull_request"}, {"workflow": "Nightly"}, {"workflow": "Docs"}, {"workflow": "Release"}):
        on_trunk(runs, **other).job(**FAILS)
    assert alibi(rest) is None


def test_a_base_that_passes_does_not_excuse_a_job_that_lists_no_failed_step(rest, runs):
    job = runs.start(HEAD).job(**FAILS)
    on_trunk(runs).job(**FAILS | {"conclusion": "success"})
    assert alibi(rest, WorkflowJob(id=job.id, name=job.name, status="completed", conclusion="failure")) is None


def outside(name="style", text=OLD, failed=True, pending=False):
    return ExternalCheck(name, failed=failed, pending=pending, text=text, url=None)


def test_an_outside_check_is_not_broken_on_trunk(rest):
    failed_jobs = FailedJobs(rest, get_pull(rest, 7))
    on_base = {
        "no result": [],
        "another check": [outside(name="size"), outside(name="types")],
        "pending": [outside(pending=True)],
        "passes": [outside(failed=False)],
        "another error": [outside(text=NEW)],
    }
    assert [why for why, there in on_base.items() if failed_jobs.judge_external(outside(), there.copy).alibi] == []
    control = failed_jobs.judge_external(outside(), lambda: [outside()])
    assert control.alibi == "broken-on-base"
