"""A real project whose jobs run as under Actions, against the loopback GitHub."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
from loopback.comments import Comments, Pulls

from ci_alibi.publish.artifact_names import result_name
from ci_alibi.system.result_file import read_result

WORKFLOW = """\
on: [push, pull_request]
env: {MODE: fast}
jobs:
  lint:
    steps: [{run: ruff check}]
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: ./.github/actions/prepare
      - {uses: OWNER/alibi@v1, with: {run: pytest}}
"""
FILES = {
    ".github/workflows/ci.yml": WORKFLOW,
    ".github/actions/prepare/action.yml": "runs: {steps: [{uses: ./tools/python}]}",
    "tools/python/action.yml": "runs: {steps: [{run: install 3.11}]}",
}


def variables(project, github, run):
    """Those of the job `test` in `run`. For a pull request's run, number 7 is then at that commit."""
    event = {"repository": {"default_branch": "main"}}
    if run.event == "push":
        event["before"] = project.git("rev-parse", "HEAD^")
    else:
        github.state(Pulls).open(7, run.head_sha)
        event["pull_request"] = {"number": 7, "head": {"sha": run.head_sha}, "base": {"ref": "main"}}
    (file := project.state / "event.json").write_text(json.dumps(event))
    names = {"ACTIONS": "true", "EVENT_NAME": run.event, "EVENT_PATH": file, "JOB": "test", "REF_NAME": run.branch}
    names |= {"RUN_ID": run.id, "RUN_ATTEMPT": run.attempt, "WORKFLOW": run.workflow}
    names |= {"WORKFLOW_REF": "acme/widgets/.github/workflows/ci.yml@refs/heads/main"}
    return github.env() | {f"GITHUB_{name}": str(value) for name, value in names.items()}


def job(project, github, run, *words, **options):
    """Run Alibi, and upload its result as the action does."""
    outcome = project.alibi(*words or ["run"], **options, **variables(project, github, run))
    upload(run, read_result(project.result))
    run.conclusion = "failure" if outcome.status else "success"
    return outcome


def upload(run, result, prefix="", **origin):
    result = replace(result, github=replace(result.github, **origin))
    return run.upload(prefix + result_name(result), {"result.json": msgspec.json.encode(result)})


def write(github, body, author="maintainer", seconds_from_now=2):
    """A comment on pull request 7."""
    comment = github.state(Comments).add(7, author, body)
    comment.created = datetime.now(UTC) + timedelta(seconds=seconds_from_now)
    return comment
