import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

TESTS = """\
import os

import shop


def test_total():
    assert shop.total([4, 6]) == 10


def test_already_broken():
    assert shop.total([]) is None


def test_environment():
    assert not [name for name in os.environ if name.startswith(("ALIBI_GITHUB_TOKEN", "ALIBI_INPUT", "ALIBI_ACTION"))]
"""


@dataclass
class PullRequest:
    origin: Path
    head_sha: str


@pytest.fixture
def pull_request(tmp_path):
    """A repository at the merge commit of pull request 7, which breaks one test. Another was broken before."""
    origin = tmp_path / "origin"
    origin.mkdir()

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *identity, *words], cwd=origin, env=env, text=True).strip()

    git("init", "-q", "-b", "main")
    (origin / "test_shop.py").write_text(TESTS)
    (origin / "shop.py").write_text("def total(prices):\n    return sum(prices)\n")
    git("add", ".")
    git("commit", "-qm", "Base")
    git("checkout", "-qb", "topic")
    (origin / "shop.py").write_text("def total(prices):\n    return sum(prices[1:])\n")
    git("commit", "-qam", "Change")
    git("checkout", "-q", "--detach", "main")
    git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    git("update-ref", "refs/pull/7/merge", "HEAD")
    return PullRequest(origin, git("rev-parse", "topic"))
