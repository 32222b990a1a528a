import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from history.hub import Hub
from history.trunk import Trunk
from loopback import LoopbackGitHub


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GIT_", "PYTORCH_", "ALIBI_GITHUB")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("NO_PROXY", "*")


@pytest.fixture
def trunk(tmp_path, monkeypatch):
    made = Trunk(tmp_path)
    monkeypatch.chdir(made.checkout)
    return made


@pytest.fixture
def clock():
    """It starts 100 days ago, at noon. Child processes keep the real time."""
    noon = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    with time_machine.travel(noon - timedelta(days=100), tick=True) as traveller:
        yield lambda days=0, hours=0: traveller.shift(timedelta(days=days, hours=hours))


@pytest.fixture
def hub(clock, trunk, monkeypatch, capsys):
    # The loopback GitHub has no need of the second that PyGithub leaves between writes.
    monkeypatch.setattr("github.Requester.time", SimpleNamespace(sleep=lambda seconds: None))
    with LoopbackGitHub() as github:
        for name, value in github.env().items():
            monkeypatch.setenv(name, value)
        yield Hub(github, capsys)
