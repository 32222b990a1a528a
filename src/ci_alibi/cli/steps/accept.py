"""The comment workflow's part in `/alibi accept`: it answers, and has the jobs judge again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ci_alibi.cli.publish import say
from ci_alibi.github.client import GitHubUnavailable, Rest, translate_faults
from ci_alibi.github.context import Context
from ci_alibi.github.pulls import get_pull
from ci_alibi.github.runs import WorkflowRun, rerun_failed_jobs, runs_of
from ci_alibi.publish.acceptances import Comment, requests_in, requests_on
from ci_alibi.publish.artifacts import Artifacts
from ci_alibi.publish.comment import read_state
from ci_alibi.publish.comment_state import newest
from ci_alibi.render.acceptance import reply
from ci_alibi.render.digest import JobResult
from ci_alibi.verdict.acceptance import Grant, Request, grants, judged_again, weigh
from ci_alibi.verdict.jobs import blocks


def answer(context: Context, number: int, comment: Comment) -> None:
    rest = Rest(context)
    with translate_faults("check who wrote the comment", permission="pull-requests: read"):
        asked = requests_in(rest, [comment])
    if not asked or (pull := get_pull(rest, number)).state != "open":
        say("The comment is no person's `/alibi accept` on an open pull request.")
        return
    runs, jobs, requests = [], [], []
    if asked[0].may_write:
        runs, requests = runs_of(rest, pull.head, pull.head.sha), requests_on(rest, number)
        artifacts = Artifacts(rest, ())
        uploaded = [job for run in runs for job in artifacts.results_of(run, ())]
        jobs = newest([*read_state(pull.within(context)).jobs, *uploaded])
    results = [job.result for job in jobs]
    outcomes, granted = [weigh(request, results) for request in asked], grants(requests, results)
    wanted = any(isinstance(outcome, Grant) for outcome in outcomes)
    then = [told for run in runs if wanted for told in _judge_again(rest, run, jobs, requests)]
    body = reply(outcomes, pull.head.sha, [judged_again(result, granted) for result in results], then)
    with translate_faults("answer the comment", permission="pull-requests: write"):
        rest.send("POST", f"issues/{number}/comments", body=body)
    say(body)


def catch_up(rest: Rest, number: int, run: WorkflowRun, jobs: Sequence[JobResult]) -> None:
    """For a run that was still at work when a failure of it was accepted."""
    if any(finding.blocking for job in jobs if job.run.run_id == run.id for finding in job.result.findings):
        try:
            for told in _judge_again(rest, run, jobs, requests_on(rest, number)):
                say(told)
        except GitHubUnavailable as fault:
            say(str(fault))


def _judge_again(rest: Rest, run: WorkflowRun, jobs: Sequence[JobResult], requests: Sequence[Request]) -> Iterator[str]:
    """Re-run only what will turn green, so that no other failure gets a second chance, and only once for a request."""
    results = [job.result for job in jobs]
    red = [job.result for job in jobs if job.run.run_id == run.id and blocks(job.result) and not job.result.advisory]
    granted = grants(requests, results)
    if not red or any(blocks(judged_again(result, granted)) for result in red):
        return
    used = {one.accepted.comment for result in red for one in judged_again(result, granted).findings if one.accepted}
    latest = max(request.written for request in requests if request.comment in used)
    if run.event == "push":
        yield f"The run of `{run.workflow}` for the push knows no pull request, so it stays red."
    elif run.status != "completed":
        yield f"`{run.workflow}` is still at work. Its failed jobs are judged again when it ends."
    elif run.run_started_at and run.run_started_at.timestamp() < latest:
        try:
            rerun_failed_jobs(rest, run)
            yield f"The failed jobs of `{run.workflow}` are being judged again."
        except GitHubUnavailable as fault:
            yield f"To turn the check green, re-run the failed jobs of `{run.workflow}`. {fault}"
