import os
from textwrap import dedent

import pytest
from loopback import LoopbackGitHub

from ci_alibi.cli.policy import load_policy
from ci_alibi.disabled.entry import LIST_FILE
from ci_alibi.github.context import Context


@pytest.fixture
def github():
    with LoopbackGitHub() as server:
        yield server


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The policy of a repository whose list file holds `head`, and held `base` before the pull request."""
    monkeypatch.setenv("NO_PROXY", "*")

    def load(head=None, *, base=..., body=None, commits=(), lists=(), platforms=(), context=None):
        if head is not None:
            (tmp_path / ".github").mkdir(exist_ok=True)
            (tmp_path / LIST_FILE).write_bytes(head if isinstance(head, bytes) else dedent(head).encode())
        if body is not None:
            (tmp_path / "body.md").write_bytes(body.encode())
        unchanged = (tmp_path / LIST_FILE).read_bytes() if head is not None else b""
        return load_policy(
            root=tmp_path,
            context=context or Context(),
            lists=[str(location) for location in lists],
            platforms=platforms,
            pr_body=None if body is None else tmp_path / "body.md",
            commit_messages=lambda: commits,
            base_file=lambda _: unchanged if base is ... else base if base is None else base.encode(),
        )

    return load


@pytest.fixture
def env():
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTORCH_", "GITHUB_", "ALIBI_"))}
