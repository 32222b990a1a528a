"""The first job of the matrix workflow."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from msgspec.structs import replace

from ci_alibi.cli.policy import load_listing
from ci_alibi.cli.publish import say, warn
from ci_alibi.cli.steps.step import Step
from ci_alibi.disabled.jsonlist import FORMAT, Snapshot
from ci_alibi.github.client import Rest
from ci_alibi.github.context import Context
from ci_alibi.github.pulls import get_pull
from ci_alibi.model.commit import JobIssue
from ci_alibi.model.result import Counts
from ci_alibi.publish.comment import read_state
from ci_alibi.publish.failed_jobs import fetch_job_issues
from ci_alibi.system.errors import AlibiError
from ci_alibi.workflow import artifacts, dispatch
from ci_alibi.workflow.legs import Leg, parse_legs
from ci_alibi.workflow.plan import Plan, PlannedLeg, RerunRequest, Settings


def plan(step: Step) -> None:
    settings = step.json("settings", Settings)
    legs = parse_legs(settings.platforms, settings.python)
    for leg in legs:
        if not (leg.run or settings.run).strip():
            raise AlibiError("`run` is empty. Set it to the test command, such as `pytest tests`.")
        if leg.shard == 2 and not settings.artifacts and "ALIBI_SHARD" not in (leg.run or settings.run):
            warn(
                f"Unless its command reads $ALIBI_SHARD, each shard of {leg.whole().name} runs every test.",
                step.context,
            )
    if settings.dispatch and step.context.event_name == "workflow_dispatch":
        legs, made = _on_request(legs, settings, step.context)
    else:
        legs, made = _in_full(legs, settings, step)
        _fetch_disabled(settings, step)
    say(f"Legs that get a job: {', '.join(leg.name for leg in legs) or 'none'}.")
    step.output(legs=legs, plan=made)


def _on_request(legs: Sequence[Leg], settings: Settings, context: Context) -> tuple[list[Leg], Plan]:
    inputs = dispatch.parse_dispatch(settings.dispatch)
    request, results = RerunRequest(inputs.tests, inputs.times), []
    if inputs.pull:
        pull = get_pull(Rest(context), inputs.pull)
        if pull.state != "open":
            raise AlibiError(f"Pull request {pull.number} is closed. Leave `pr` empty and choose a branch or a tag.")
        # A commit and not a ref, so that a push after this moment cannot change what runs.
        request = replace(
            request, commit=pull.merge_commit_sha or pull.head.sha, pull=pull.number, head_sha=pull.head.sha
        )
        results = [job.result for job in read_state(pull.within(context)).jobs]
    request.tests = inputs.tests or dispatch.failed_tests(results)
    chosen = dispatch.choose_legs(legs, inputs, request.tests, results)
    return chosen, Plan([PlannedLeg(leg.name, leg.platform) for leg in chosen], request=request)


def _in_full(legs: Sequence[Leg], settings: Settings, step: Step) -> tuple[list[Leg], Plan]:
    file = step.context.workflow_file or ""
    made, to_run = Plan([], dispatch=settings.dispatch and file), []
    issues = _job_issues(step.context, made.notes)
    workflow = step.context.origination.workflow if step.context.origination else ""
    if settings.artifacts:
        artifacts.check_pattern(settings.artifacts)
        if settings.rerun:
            raise AlibiError("`rerun` does not go with `artifacts`. Use the action in your own test jobs instead.")
        for name in artifacts.unclaimed(legs, settings.artifacts, step.temp / "alibi-reports"):
            trouble = f"The artifact `{name}` belongs to no leg. Add its leg to `platforms`, or narrow `artifacts`."
            made.legs.append(PlannedLeg(name, "unknown", trouble=trouble))
    for leg in legs:
        issue = next((issue for issue in issues if issue.covers_leg(workflow, leg.name)), None)
        if issue and issue.verb == "DISABLED":
            made.notes.append(f"The leg `{leg.name}` did not run: issue {issue.reference} disables it.")
            continue
        planned = PlannedLeg(leg.name, leg.platform, unstable=issue.reference if issue else None)
        made.legs.append(planned)
        downloads = step.temp / "alibi-reports"
        found = artifacts.inspect(leg, settings.artifacts, downloads, alone=not legs[1:]) if settings.artifacts else leg
        if isinstance(found, Counts):
            planned.settled = found
        elif isinstance(found, str):
            planned.trouble = found
        else:
            to_run.append(replace(found, unstable=issue is not None))
    return to_run, made


def _job_issues(context: Context, notes: list[str]) -> list[JobIssue]:
    rest = Rest(context)
    try:
        body = get_pull(rest, context.pull_number).body if context.pull_number else None
        return fetch_job_issues(rest, body, notes.append)
    except AlibiError as error:
        notes.append(f"{error} Every leg runs and counts.")
        return []


def _fetch_disabled(settings: Settings, step: Step) -> None:
    """The issues and the lists on the web. Each leg reads the lists in the repository from its own checkout."""
    lists = settings.disabled.strip().splitlines()
    urls = [line.strip() for line in lists if line.strip().startswith(("http://", "https://"))]
    found = load_listing(None, root=step.temp, context=step.context, lists=urls)
    snapshot = Snapshot(
        format=FORMAT, entries=found.entries, closed=found.closed, has_issues=found.has_issues, notes=found.notes
    )
    step.upload(f"alibi-disabled.{os.urandom(4).hex()}", {"disabled": snapshot})
    step.output(lists=json.dumps("\n".join(line for line in lists if line.strip() not in urls)))
