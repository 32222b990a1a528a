"""What a rerun imports leads to its own commit, and what it opens is logged."""

import json
import os
import sys

import pytest
from benches import linux, moment, within

from ci_alibi.model.run import Tree
from ci_alibi.runners import runner_of
from ci_alibi.runners.interface import CheckoutPaths, Invocation, RunPlan
from ci_alibi.runners.shim.watch import watching
from ci_alibi.trees.uses import read_uses

FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{!r}])
sys.meta_path.append(Finder)
"""


def python(launcher, side, script):
    launcher.runner.argv = [sys.executable, "-c", script]
    return launcher.run(Tree(side), RunPlan(), within())


@pytest.mark.parametrize(
    ("script", "doubted"),
    [
        ("open(memo).close()", True),
        ("open(memo, 'r+').close()", True),
        ("os.path.exists(memo)", True),
        ("os.chdir(os.path.dirname(memo)); open('memo.py').close()", True),
        ("open(memo, 'x')", True),
        ("import sqlite3; sqlite3.connect(memo)", True),
        ("import subprocess; subprocess.run(['git', 'hash-object', memo])", True),
        ("import subprocess; subprocess.run([sys.executable, '-c', f'open({memo!r})'])", True),
        ("open(memo, 'w').close(); open(memo).close()", False),
    ],
)
def test_each_way_to_use_a_leftover_is_seen(bench, script, doubted):
    launcher = bench.pull_request({}).launcher()
    (memo := bench.outside / "memo.py").touch()
    moment()
    assert bool(python(launcher, "head", f"import os, sys; memo = {str(memo)!r}; {script}").doubt) is doubted


@pytest.mark.parametrize(
    ("options", "env", "doubted"),
    [
        ([], "None", False),
        (["-I"], "None", True),
        ([], "os.environ | {'PYTHONPATH': ''}", True),
        ([], "{name: value for name, value in os.environ.items() if name != 'ALIBI_WATCH'}", True),
    ],
)
def test_a_child_that_escapes_the_probe_is_noted(bench, options, env, doubted):
    launcher = bench.pull_request({"gone.py": ""}, {"gone.py": None}).launcher()
    script = f"import os, subprocess; subprocess.run({[sys.executable, *options, '-c', '']}, env={env})"
    assert bool(python(launcher, "base", script).doubt) is doubted


@pytest.mark.parametrize(
    ("base", "head", "module"),
    [
        ("calc.py", "calc.py", "calc"),
        ("calc/__init__.py", "calc/__init__.py", "calc"),
        ("calc.py", "calc/__init__.py", "calc"),
        ("space/old.py", "space/new.py", "space.old"),
    ],
    ids=["module", "package", "a module became a package", "namespace"],
)
def test_an_editable_install_of_the_change_imports_the_base(bench, base, head, module):
    launcher = bench.pull_request(
        {f"src/{base}": "exit(7)"}, {f"src/{base}": None} | {f"src/{head}": "exit(8)"}
    ).launcher()
    seen = python(launcher, "base", f"{FINDER.format(str(bench.root / 'src'))}import {module}")
    assert (seen.status, seen.doubt) == (7, None)


def test_a_module_that_the_change_adds_is_missing_on_the_base(bench):
    launcher = bench.pull_request({}, {"src/calc.py": "exit(8)"}).launcher()
    script = f"{FINDER.format(str(bench.root / 'src'))}try: import calc\nexcept ModuleNotFoundError: exit(7)"
    assert python(launcher, "base", script).status == 7


def test_an_installed_copy_of_the_change_imports_the_base(bench):
    bench.pull_request({"src/calc.py": "exit(7)"}, {"src/calc.py": "exit(8)"}).env["PYTHONPATH"] = str(bench.outside)
    (bench.outside / "calc.py").write_text("exit(8)")
    launcher = bench.launcher()
    launcher.runner.import_path = [str(bench.outside)]
    seen = python(launcher, "base", "import calc")
    assert (seen.status, seen.doubt) == (7, None)


@linux
@pytest.mark.parametrize("traced", [True, False])
def test_the_shim_logs_reads_in_the_copy_and_with_no_tracer_in_the_checkout_and_on_path(bench, monkeypatch, traced):
    monkeypatch.setenv("ALIBI_WATCH", str(bench.temp))
    paths, tools = CheckoutPaths(home=bench.root, root=bench.outside), bench.state
    read = [paths.root / "out", paths.home / "out", tools / "program"]
    for file in [*read, paths.root / "unread"]:
        file.touch()
    (bench.temp / "moves.json").write_text(json.dumps({"is_checked_by_trace": traced}))
    env = {"PATH": str(tools)}
    started = Invocation(process=bench.temp, runner="gotest", argv=["go", "test"], cwd=paths.root, env=env, since=0)
    with watching(runner_of(started, paths.root), paths, "/runner"):
        for file in read:
            file.read_bytes()
    uses = {use.path for use in read_uses(bench.temp) if use.how == "read" and use.changed}
    assert uses == set(map(os.fspath, read[:1] if traced else read))
