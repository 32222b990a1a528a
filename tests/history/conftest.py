import os

import pytest
from history.trunk import Trunk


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
