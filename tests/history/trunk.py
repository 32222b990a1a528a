"""A project with a real remote, and results to record in it."""

import os
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

from ci_alibi.cli import main
from ci_alibi.history.branch import Branch
from ci_alibi.history.lookup import look_up
from ci_alibi.model.result import Counts, Finding, Origination, Result, Tally
from ci_alibi.system.git import Repository
from ci_alibi.system.result_file import write_json

TEST = "tests/test_net.py::test_fetch"
BRANCH = "alibi-history"
_RUN_IDS = count(1000)


def git(cwd, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    env = os.environ | {"GIT_COMMITTER_DATE": f"{int(time.time())} +0000"}
    return subprocess.check_output(["git", *identity, *words], cwd=cwd, env=env, text=True).strip()


def broken(test=TEST, way="a", **more):
    details = {"blocking": True, "kind": "consistent", "signature": (way,), "message": f"Error {way}"}
    return Finding(test=test, **details | more)


def flaky(test=TEST, way="a", **more):
    tally = Tally(side="head", setting="alone", failed=0, runs=3)
    return broken(test, way, **{"blocking": False, "kind": "flaky", "evidence": (tally,)} | more)


def result(commit, *findings, shape=Result, **more):
    details = {"job": "linux", "platforms": ("linux",), "counts": Counts(tests=100), "seconds": 60.0}
    details["github"] = Origination(workflow="CI", run_id=next(_RUN_IDS))
    blocking = any(finding.blocking for finding in findings)
    return shape(format=1, commit=commit, findings=findings, blocking=blocking, **details | more)


class Trunk:
    def __init__(self, folder):
        self.folder, self.origin, self.checkout = folder, folder / "origin.git", folder / "checkout"
        git(folder, "init", "-q", "--bare", "-b", "main", self.origin)
        git(self.origin, "config", "uploadpack.allowFilter", "true")
        git(folder, "init", "-q", "-b", "main", self.checkout)
        git(self.checkout, "remote", "add", "origin", self.origin.as_uri())
        self.head = self.commit({"README": "A project.\n"})

    def commit(self, files=None, subject="Change something", push=True):
        for name, text in (files or {}).items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(text)
            git(self.checkout, "add", name)
        git(self.checkout, "commit", "-q", "--allow-empty", "-m", subject)
        if push:
            git(self.checkout, "push", "-q", self.origin, "HEAD:main")
        self.head = git(self.checkout, "rev-parse", "HEAD")
        return self.head

    def files(self, *results):
        folder = self.scratch()
        for number, one in enumerate(results):
            write_json(one, folder / f"{number:03}.json")
        return str(folder)

    def record(self, *results):
        assert main(["record", self.files(*results)]) == 0

    def look_up(self, base, job="linux", tests=(TEST,), **more):
        return look_up(Repository(self.checkout, self.scratch()), self.scratch(), job, base, tests, **more)

    def runs(self):
        branch = Branch(Repository(self.checkout, self.scratch()), self.scratch())
        return branch.history(branch.tip(), time.time()).runs

    def tip(self):
        return git(self.origin, "for-each-ref", "--format=%(objectname)", f"refs/heads/{BRANCH}")

    def tamper(self, change, message="Tamper"):
        """Commit what `change` does to a clone of the history branch."""
        clone = self.scratch()
        git(clone, "clone", "-q", "-b", BRANCH, self.origin, ".")
        change(clone)
        git(clone, "add", "-A")
        git(clone, "commit", "-q", "--allow-empty", "-m", message)
        git(clone, "push", "-q")

    def scratch(self):
        return Path(tempfile.mkdtemp(dir=self.folder))
