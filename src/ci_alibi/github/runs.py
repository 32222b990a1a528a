"""Pull requests, workflow runs and their jobs, as far as a comment needs them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from msgspec import Struct

from ci_alibi.github.client import translate_faults
from ci_alibi.github.context import Context
from ci_alibi.github.rest import Rest

FAILED = ("failure", "timed_out", "cancelled", "startup_failure")
_EVENTS = ("pull_request", "pull_request_target", "push")


class Repository(Struct, frozen=True):
    full_name: str
    default_branch: str = ""


class Branch(Struct):
    sha: str
    ref: str
    repo: Repository | None = None


class Pull(Struct):
    number: int
    state: str
    head: Branch
    base: Branch
    body: str | None = None
    merge_commit_sha: str | None = None

    def within(self, context: Context) -> Context:
        """The context as if this pull request had caused the event."""
        return replace(context, pull_number=self.number, head_sha=self.head.sha)


class Run(Struct):
    id: int
    workflow_id: int
    event: str
    head_sha: str
    path: str = ""
    name: str | None = None
    head_branch: str | None = None
    head_repository: Repository | None = None
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1

    @property
    def workflow(self) -> str:
        return self.name or ""

    def is_of(self, branch: Branch) -> bool:
        """Anyone can push the same commit to a fork of their own, so the commit alone does not tell."""
        names = [repository and repository.full_name for repository in (self.head_repository, branch.repo)]
        return self.head_branch == branch.ref and names[0] == names[1] and self.event in _EVENTS


class Step(Struct):
    name: str
    conclusion: str | None = None


class RunJob(Struct):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    run_attempt: int = 1
    started_at: str | None = None
    steps: list[Step] = []

    @property
    def failed_steps(self) -> tuple[str, ...]:
        return tuple(step.name for step in self.steps if step.conclusion in FAILED)


def get_pull(rest: Rest, number: int) -> Pull:
    with translate_faults(f"read pull request {number}", permission="pull-requests: read"):
        return rest.get(f"pulls/{number}", Pull)


def pulls_at(rest: Rest, sha: str, run: Run | None) -> list[Pull]:
    """The open pull requests whose newest commit this is. For a fork's, neither the event nor the commit lists any."""
    branch = {}
    if run and run.head_repository:
        branch = {"head": f"{run.head_repository.full_name.partition('/')[0]}:{run.head_branch}"}
    with translate_faults("find the pull request", permission="pull-requests: read"):
        listed = rest.each("pulls", None, Pull, 5, state="open", sort="updated", direction="desc", **branch)
        return [pull for pull in listed if pull.head.sha == sha and (run is None or run.is_of(pull.head))]


def runs_of(rest: Rest, branch: Branch, sha: str) -> list[Run]:
    """The newest run of each workflow and event."""
    with translate_faults("list the commit's workflow runs", permission="actions: read"):
        runs = sorted(rest.each("actions/runs", "workflow_runs", Run, head_sha=sha), key=lambda run: run.id)
    latest = {(run.workflow_id, run.event): run for run in runs if run.is_of(branch) and run.conclusion != "skipped"}
    return list(latest.values())


def jobs_of(rest: Rest, run: Run) -> list[RunJob]:
    with translate_faults("list a run's jobs", permission="actions: read"):
        return _last_executions(rest.each(f"actions/runs/{run.id}/jobs", "jobs", RunJob, filter="all"))


def _last_executions(jobs: Iterable[RunJob]) -> list[RunJob]:
    """An attempt lists the jobs that it did not run again too, as copies with new numbers and their old start."""
    by_name: dict[str, list[RunJob]] = {}
    for job in sorted(jobs, key=lambda job: job.run_attempt):
        known = by_name.setdefault(job.name, [])
        earlier = [old for old in known if old.run_attempt < job.run_attempt]
        if not any((old.started_at, old.conclusion) == (job.started_at, job.conclusion) for old in earlier):
            known[:] = [*(old for old in known if old.run_attempt == job.run_attempt), job]
    return [job for known in by_name.values() for job in known]
