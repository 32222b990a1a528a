"""A small repository with a pull request, on which the tests run the real command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

INTRODUCED = (True, "consistent", "introduced")
BROKEN_BEFORE = (False, "consistent", "preexisting")
FLAKY = (False, "flaky", "unknown")
UNPROVEN = (True, "consistent", "unknown")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(missing and not os.environ.get("ALIBI_TEST_STRICT"), reason=f"needs {missing}")


def as_the_action(script):
    return ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]


def disabling(*tests):
    return {".github/disabled-tests.yml": "".join(f"- test: {json.dumps(test)}\n  issue: 41\n" for test in tests)}


class Run:
    def __init__(self, done, result):
        self.status = done.returncode
        self.output = done.stdout + done.stderr
        self.stdout = done.stdout
        self.result = result
        self.findings = {finding["test"]: finding for finding in result.get("findings", ())}
        self.problems = " ".join(f"{each['message']} {each['excerpt']}" for each in result.get("problems", ()))
        print(self.output)

    @property
    def verdicts(self):
        return {test: (each["blocking"], each["kind"], each["origin"]) for test, each in self.findings.items()}


class Project:
    def __init__(self, folder):
        self.root, self.state = folder / "a repo", folder / "state"
        self.root.mkdir()
        self.state.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "PYTEST_"))}
        self.env |= {"STATE": str(self.state), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def pull_request(self, base, change=None):
        self.sh("git init -qb main")
        self._commit({".gitignore": "__pycache__/\nbuild/\ndist/\nnode_modules\ncoverage/\n", **base})
        self.sh("git checkout -qb change")
        self._commit(change or {"README.md": "Reworded.\n"})

    def _commit(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        self.sh("git add -A && git -c user.name=Test -c user.email=test@example.invalid commit -qm Work")

    def sh(self, script, check=True):
        done = subprocess.run(["bash", "-c", script], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def alibi(self, *words):
        out = self.state / "result.json"
        argv = [sys.executable, "-m", "ci_alibi", words[0], "--json", str(out), *words[1:]]
        done = subprocess.run(argv, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=900)
        assert "Traceback" not in done.stderr or "ci_alibi/" not in done.stderr, done.stderr
        assert not self.sh("git status --porcelain -uno").stdout
        return Run(done, json.loads(out.read_bytes()) if out.exists() else {})

    def run(self, script, *options):
        return self.alibi("run", "--base", "main", *options, "--", *as_the_action(script))

    def reproduce(self, run, test):
        """The printed command fails here. Returns its output."""
        done = self.sh(run.findings[test]["reproduce"], check=False)
        assert done.returncode, done.stdout + done.stderr
        return done.stdout + done.stderr
