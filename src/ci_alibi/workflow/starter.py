"""The two workflows of a caller."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ci_alibi.system.errors import AlibiError
from ci_alibi.workflow.project import Project

SOURCE = "OWNER/alibi@v1"
TESTS_FILE, COMMENT_FILE = "alibi.yml", "alibi-comment.yml"
_NAME = "Alibi"
_PERMISSIONS = """\
    permissions:
      actions: read
      checks: read
      contents: read
      issues: read
      pull-requests: write
      statuses: read
"""
_TESTS = """\
name: {name}

on:
  pull_request:
  merge_group:
  push:
    branches: [{branch}]
  workflow_dispatch:
    inputs:
      pr:
        description: The pull request's number. Empty tests the chosen branch or tag.
      tests:
        description: Test names. Empty means those that failed.
      platforms:
        description: Names with commas between. Empty means where they failed.
      times:
        description: Runs of each test.
        default: "20"

permissions: {{}}

concurrency:
  group: alibi-${{{{ github.event.pull_request.number || github.run_id }}}}
  cancel-in-progress: true

jobs:
  tests:
    uses: {uses}
{permissions}\
    with:
{inputs}\
      dispatch: ${{{{ toJSON(inputs) }}}}
"""
_COMMENT = """\
name: Alibi comment

# Comments for forks and Dependabot, whose own runs may not, and adds the jobs of these workflows as they end.
on: # zizmor: ignore[dangerous-triggers] It never runs the pull request's code.
  workflow_run:
    workflows: {workflows}
    types: [completed]
  issue_comment: # `/alibi accept TEST reason`
    types: [created, edited]

permissions: {{}}

jobs:
  comment:
    uses: {uses}
{permissions}"""
_GPUS = """\
# cuda: {runs-on: [self-hosted, nvidia]}
# rocm: {runs-on: [self-hosted, amd], container: rocm/pytorch}"""


def starter_workflows(project: Project, *, source: str, branch: str, others: Sequence[str]) -> dict[str, str]:
    """Each file's name and text. `others` are the names of the project's other workflows."""
    repository, _, version = source.partition("@")
    uses = f"{repository}/.github/workflows/{{}}.yml@{version}"
    platforms = f"linux:\nmac:\nwindows:\n{_GPUS}" if project.uses_torch else "linux, mac, windows"
    inputs = [_input("platforms", platforms), f'python: "{project.python}"\n']
    if project.setup:
        inputs.append(_input("setup", "\n".join(project.setup)))
    inputs.append(_input("run", project.run))
    return {
        TESTS_FILE: _TESTS.format(
            name=_NAME,
            branch=json.dumps(branch),
            uses=uses.format("matrix"),
            permissions=_PERMISSIONS,
            inputs=indent("".join(inputs), " " * 6),
        ),
        COMMENT_FILE: _COMMENT.format(
            workflows=json.dumps(list(dict.fromkeys([_NAME, *others])), ensure_ascii=False),
            uses=uses.format("comment"),
            permissions=_PERMISSIONS.replace("actions: read", "actions: write # To have a job judged again."),
        ),
    }


def _input(name: str, text: str) -> str:
    return f"{name}: |\n{indent(text.strip(), '  ')}\n"


def pull_request_workflows(folder: Path) -> Iterator[str]:
    """The names of those that pull requests start."""
    for file in sorted(folder.glob("*.y*ml")):
        if file.name in (TESTS_FILE, COMMENT_FILE):
            continue
        try:
            workflow = YAML(typ="base").load(file)
        except (YAMLError, OSError, RecursionError) as error:
            raise AlibiError(f"Cannot read {file}: {' '.join(str(error).split())[:200]}. Correct it first.") from None
        if isinstance(workflow, dict) and "pull_request" in workflow.get("on", ()):
            yield str(workflow.get("name") or f".github/workflows/{file.name}")
