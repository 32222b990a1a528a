"""Gathers all that GitHub knows of a pull request's newest commit, so that any job can write the whole comment."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from ci_alibi.github.client import Rest, translate_faults, within_deadline
from ci_alibi.github.context import Context
from ci_alibi.github.external import external_checks, external_statuses
from ci_alibi.github.pulls import Pull, get_pull
from ci_alibi.github.runs import FAILED, WorkflowJob, WorkflowRun, jobs_of, runs_of
from ci_alibi.model.commit import VERDICT_JOB_NAME, Check, OtherJobs
from ci_alibi.model.result import Origination
from ci_alibi.publish.artifacts import Artifacts, in_matrix
from ci_alibi.publish.comment import CommentUpdate, read_state
from ci_alibi.publish.failed_jobs import FailedJobs
from ci_alibi.render.digest import JobResult
from ci_alibi.render.links import Links
from ci_alibi.verdict.jobs import blocks, check_blocks, covering_issue, excuse_unstable

_SECONDS = 45
_MOST_LISTED = 300


def gather_jobs(context: Context, own: Sequence[JobResult] = ()) -> CommentUpdate:
    """The results and the state of all the commit's jobs, this job's `own` among them. Raises `GitHubUnavailable`."""

    def work() -> CommentUpdate:
        assert context.pull_number
        rest = Rest(context)
        pull = get_pull(rest, context.pull_number)
        return _Gatherer(rest, pull, own).gather() if pull.head.sha == context.head_sha else CommentUpdate(own)

    return within_deadline("look at the commit's other jobs", work, _SECONDS)


class _Gatherer:
    def __init__(self, rest: Rest, pull: Pull, own: Sequence[JobResult]) -> None:
        self._rest = rest
        self._pull = pull
        self._own = own
        self._this_job = (rest.context.origination or Origination()).check_run_id
        self._failed_jobs = FailedJobs(rest, pull)
        self._jobs: list[JobResult] = []
        self._checks: list[Check] = []
        self._pending: list[str] = []

    def gather(self) -> CommentUpdate:
        rest, head = self._rest, self._pull.head
        runs = runs_of(rest, head, head.sha)
        taken = rest.clock
        stored = [job for job in read_state(rest.context).jobs if not (job.omitted or job.result.unstable)]
        artifacts = Artifacts(rest, [*stored, *self._own])
        for run in runs:
            self._add_run(run, artifacts.results_of(run, [job for job in self._own if job.run.run_id == run.id]))
        self._jobs += [job for job in self._own if all(job.run.run_id != run.id for run in runs)]
        for source in (external_checks, external_statuses):
            on_base = cache(partial(source, rest, self._pull.base.sha))
            entries = self._failed_jobs.list_or_note(partial(source, rest, head.sha))
            self._checks += [self._failed_jobs.judge_external(entry, on_base) for entry in entries if entry.failed]
            self._pending += [entry.name for entry in entries if entry.pending]
        checks = sorted(
            self._checks, key=lambda check: (not check_blocks(check), check.kind == "cancelled", check.name)
        )
        found = OtherJobs(
            taken=taken,
            checks=tuple(checks[:_MOST_LISTED]),
            pending=tuple(sorted(self._pending)[:_MOST_LISTED]),
            notes=tuple(self._failed_jobs.notes)[:20],
        )
        return CommentUpdate(self._jobs, found)

    def _add_run(self, run: WorkflowRun, results: list[JobResult]) -> None:
        jobs = [] if run.conclusion == "success" else jobs_of(self._rest, run)
        shas = (job.result.base or "" for job in results if run.event == "pull_request")
        base = next((sha for sha in shas if re.fullmatch("[0-9a-f]{40,64}", sha)), self._pull.base.sha)
        # Failures first: they get the logs, of which only so many are read.
        for job in sorted(jobs, key=lambda job: job.conclusion != "failure"):
            name = f"{run.workflow} / {job.name}"
            reports = [result for result in results if _wrote(job, result)]
            if job.status != "completed":
                if not reports and job.id != self._this_job:
                    self._pending.append(name)
            elif job.conclusion in FAILED and not any(_explains(result, job) for result in reports):
                self._checks.append(self._failed_jobs.judge_job(run, job, base))
            # The verdict job of a matrix has weighed the issues already, and its word is the required check.
            red = [result for result in reports if blocks(result.result) and not in_matrix(result)]
            if red and (issue := covering_issue(self._failed_jobs.issues, name)):
                results = [
                    replace(r, result=excuse_unstable(r.result, issue.reference)) if r in red else r for r in results
                ]
        if run.conclusion in FAILED and not any(job.conclusion in FAILED for job in jobs):
            self._checks.append(self._failed_by_itself(run))
        elif not (jobs or results or run.conclusion == "success"):
            self._pending.append(run.workflow)
        self._jobs += results

    def _failed_by_itself(self, run: WorkflowRun) -> Check:
        url = Links(self._rest.context.server_url, self._rest.context.repository).run(run.id)
        kind = "cancelled" if run.conclusion == "cancelled" else ""
        return Check(name=run.workflow, kind=kind, reason="The run failed, and none of its jobs did.", url=url)


def _wrote(job: WorkflowJob, result: JobResult) -> bool:
    """Whether this execution of the job reported the result. The verdict job of a matrix reports all of its legs."""
    origin = result.run
    if job.name.endswith(VERDICT_JOB_NAME):
        return in_matrix(result)
    if origin.check_run_id:
        return origin.check_run_id == job.id
    return f" / {job.name}".endswith(f" / {result.result.job}") and origin.attempt >= job.run_attempt


def _explains(report: JobResult, job: WorkflowJob) -> bool:
    """Whether the job's log has nothing to add."""
    result = report.result
    if result.advisory and result.complete and result.counts.failed:
        return True
    if job.name.endswith(VERDICT_JOB_NAME):
        return blocks(result)
    return result.complete and bool(blocks(result) or result.unstable)


def retry_infrastructure(rest: Rest, run: WorkflowRun, checks: Sequence[Check]) -> str | None:
    """Re-run what failed for the infrastructure's sake, once. A real failure never gets a second chance to pass."""
    ours = [check for check in checks if check.run_id == run.id]
    unlucky = [check.job_id for check in ours if check.infrastructure]
    if run.run_attempt > 1 or not unlucky:
        return None
    failed = [job for job in jobs_of(rest, run) if job.conclusion in FAILED and not job.name.endswith(VERDICT_JOB_NAME)]
    # GitHub re-runs all failed jobs or one, and refuses a second request while the first is at work.
    everything = {job.id for job in failed} <= {*unlucky, *(one.job_id for one in ours if one.kind == "cancelled")}
    with translate_faults("retry the infrastructure failures", permission="actions: write"):
        path = f"runs/{run.id}/rerun-failed-jobs" if everything else f"jobs/{unlucky[0]}/rerun"
        rest.send("POST", f"actions/{path}")
    return f"Retrying {len(unlucky) if everything else 1} of the {len(unlucky)} jobs that the infrastructure failed."
