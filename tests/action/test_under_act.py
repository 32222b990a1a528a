"""action.yml, really executed, from a shallow checkout to the comment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from action import rig
from render.samples import Page

TOP = """\
name: CI
on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
"""


@pytest.fixture
def act(tmp_path, pull_request):
    if obstacle := rig.obstacle():
        (pytest.fail if os.environ.get("ALIBI_TEST_STRICT") else pytest.skip)(f"Cannot run act: {obstacle}.")

    def run(job, **variables):
        outcome = rig.run_workflow(tmp_path, TOP + job, pull_request.origin, pull_request.head_sha, **variables)
        print(outcome.log)
        return outcome

    return run


def test_run_in_a_matrix(act, pull_request):
    outcome = act("""\
    strategy:
      fail-fast: false
      matrix:
        skip: [nothing, total]
    steps:
      - uses: actions/checkout@v7
      - run: echo "before $(command -v python) $PATH"
      - id: alibi
        uses: OWNER/alibi@v1
        with:
          run: python -m pytest -k 'not ${{ matrix.skip }}'
      - if: always()
        run: |
          echo "after $(command -v python) $PATH"
          test -s '${{ steps.alibi.outputs.json }}'
          echo "outputs ${{ matrix.skip }} ${{ steps.alibi.outputs.blocking }} ${{ steps.alibi.outputs.introduced }}"
""")
    assert outcome.jobs == {"test-1": "failure", "test-2": "success"}
    assert set(re.findall("^outputs (.*)", outcome.log, re.MULTILINE)) == {"nothing true 1", "total false 0"}
    surroundings = re.findall("^(?:before|after) (.*)", outcome.log, re.MULTILINE)
    assert surroundings == surroundings[:1] * 4
    assert {summary[:4] for summary in outcome.summaries} == {"## ❌", "## ✅"}

    (comment,) = outcome.comments
    page = Page(comment)
    assert comment.startswith("## ❌ This change breaks 1 test\n")
    assert "test_shop.py::test_total" in page.unfolded
    assert "Already broken on the base (1 test)" in page.unfolded
    assert "Failed in: test (nothing), test (total)" in page.text
    assert "test_environment" not in page.text

    command = re.search("```sh\n(.*)\n```", comment)[1]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    again = subprocess.run(command, shell=True, cwd=pull_request.origin, env=env, capture_output=True, text=True)
    assert "assert 6 == 10" in again.stdout
    assert " 1 failed in " in again.stdout


def test_junit_after_the_users_own_step_and_without_setup_python(act):
    outcome = act(
        """\
    steps:
      - uses: actions/checkout@v7
      - id: tests
        run: python -m pytest --junitxml=reports/all.xml || echo "status=$?" >> "$GITHUB_OUTPUT"
      - uses: OWNER/alibi@v1
        with:
          junit: reports/**/*.xml
          command: python -m pytest --junitxml=reports/all.xml
          exit-status: ${{ steps.tests.outputs.status || 0 }}
          name: '"; $(exit) @all'
""",
        RIG_PYTHON="",
    )
    assert outcome.jobs == {"test": "failure"}
    (comment,) = outcome.comments
    assert comment.startswith("## ❌ This change breaks 1 test\n")
    assert "Already broken on the base (1 test)" in comment
    assert '**Failed in:** [`"; $(exit) @all`]' in comment
