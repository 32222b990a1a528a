import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from action import rig
from loopback import LoopbackGitHub
from loopback.comments import Pulls

TESTS = """\
import os

import shop


def test_total():
    assert shop.total([4, 6]) == 10


def test_already_broken():
    assert shop.total([]) is None


def test_environment():
    assert not [name for name in os.environ if name.startswith(("ALIBI_GITHUB_TOKEN", "ALIBI_INPUT", "ALIBI_ACTION"))]
    assert not [value for value in os.environ.values() if value.startswith(("token-of-", "loopback-token"))]
"""


@dataclass
class PullRequest:
    """Number 7, in the repository `origin`, which is at its merge commit."""

    origin: Path
    head_sha: str = ""
    merge_sha: str = ""
    base_sha: str = ""

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *identity, *words], cwd=self.origin, env=env, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.origin / name).write_text(text)
        self.git("add", *files)
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")

    def push(self, files):
        self.git("checkout", "-q", "topic")
        self.head_sha = self.commit(files)
        self.git("checkout", "-q", "--detach", "main")
        self.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
        self.git("update-ref", "refs/pull/7/merge", "HEAD")
        self.merge_sha = self.git("rev-parse", "HEAD")

    def open_on(self, github, **details):
        """Returns the event."""
        github.state(Pulls).open(7, self.head_sha, base_sha=self.base_sha, merge_sha=self.merge_sha, **details)
        pull = {"number": 7, "body": None, "head": {"sha": self.head_sha, "ref": "topic"}, "base": {"ref": "main"}}
        return {"number": 7, "pull_request": pull}


@pytest.fixture
def pull_request(tmp_path):
    """It breaks one test. Another was broken before."""
    pull = PullRequest(tmp_path / "origin")
    pull.origin.mkdir()
    pull.git("init", "-q", "-b", "main")
    pull.base_sha = pull.commit({"test_shop.py": TESTS, "shop.py": "def total(prices):\n    return sum(prices)\n"})
    pull.git("branch", "topic")
    pull.push({"shop.py": "def total(prices):\n    return sum(prices[1:])\n"})
    return pull


@pytest.fixture
def act(tmp_path, pull_request):
    if not rig.is_isolated():
        yield None  # The test is not called in this process.
        return
    with LoopbackGitHub() as github:
        yield rig.Rig(tmp_path, pull_request.origin, github)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test that needs act in another pytest, inside a network namespace."""
    if "act" not in pyfuncitem.fixturenames or rig.is_isolated():
        return None
    if obstacle := rig.obstacle():
        (pytest.fail if os.environ.get("ALIBI_TEST_STRICT") else pytest.skip)(f"Cannot run act: {obstacle}.")
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "", pyfuncitem.nodeid]
    inner.append(f"--basetemp={pyfuncitem.funcargs['tmp_path'] / 'inner'}")
    assert not os.environ.get("ALIBI_TEST_INNER"), "The namespace has more than loopback."
    done = subprocess.run([*rig.ISOLATE, *inner], cwd=rig.ROOT, env=os.environ | {"ALIBI_TEST_INNER": "1"}, timeout=900)
    assert done.returncode == 0
    return True
