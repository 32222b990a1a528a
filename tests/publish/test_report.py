import subprocess
import sys

import pytest
from render.samples import flake, regression, result

from ci_alibi.system.result_file import write_json


@pytest.fixture
def alibi_report(tmp_path, laptop):
    write_json(result(flake(), job="linux"), tmp_path / "out" / "a[1]" / "green.json")
    write_json(result(regression(), job="mac"), tmp_path / "out" / "b" / "red.json")
    write_json(result(job="lost", complete=False), tmp_path / "lost.json")

    def run(*words, **variables):
        command = [sys.executable, "-m", "ci_alibi", "report", *words]
        return subprocess.run(command, cwd=tmp_path, env=laptop | variables, capture_output=True, encoding="utf-8")

    return run


@pytest.mark.parametrize(
    ("words", "status", "verdict"),
    [
        (["out/a[1]/green.json"], 0, "CLEAR. Not this change: 1 failing test has an alibi. (101 tests,"),
        (["out"], 1, "BLOCKED. This change breaks 1 test. (202 test runs in 2 jobs,"),
        (["out/**/*.json", "./out/b"], 1, "BLOCKED. This change breaks 1 test. (202 test runs in 2 jobs,"),
        (["out/a[1]", "lost.json"], 1, "BLOCKED. No verdict: 1 job did not finish."),
    ],
)
def test_exits_as_the_worst(alibi_report, words, status, verdict):
    done = alibi_report(*words)
    assert done.returncode == status
    assert done.stdout.splitlines()[-1].startswith(verdict)


def test_namesakes_from_outside_actions_stay_two_jobs(alibi_report, tmp_path):
    write_json(result(regression(), job="linux", github=None), tmp_path / "twins" / "1.json")
    write_json(result(flake(), job="linux", github=None), tmp_path / "twins" / "2.json")
    assert "In: linux [2]" in alibi_report("twins").stdout


def test_writes_markdown(alibi_report, tmp_path):
    alibi_report("out", "--markdown", "new/summary.md")
    assert (tmp_path / "new" / "summary.md").read_text("utf-8").startswith("## ❌ This change breaks 1 test\n")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["out", "gone/*.json"], "No result file matches 'gone/*.json'. Have each job write one"),
        (["empty"], "No result file matches 'empty'"),
        (["."], "cut.json is not a result file"),
        (["out", "--markdown", "out"], "Give --markdown a file in a writable folder"),
    ],
)
def test_bad_input_is_exit_2(alibi_report, tmp_path, words, complaint):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.json").write_text('{"format": 1, "job": "li')
    done = alibi_report(*words)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_comment_on_a_laptop_says_what_is_missing(alibi_report):
    done = alibi_report("out/a[1]", "--comment")
    assert done.returncode == 0
    assert "Set GITHUB_EVENT_PATH, GITHUB_REPOSITORY, GITHUB_TOKEN." in done.stderr


def test_an_unwritable_summary_leaves_the_verdict(alibi_report):
    done = alibi_report("out/a[1]", GITHUB_STEP_SUMMARY="out")
    assert done.returncode == 0
    assert "Cannot write out" in done.stderr
