"""What the two throwaway checkouts hold, and what they leave out."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from benches import moment, posix

from ci_alibi.trees.base import BaseClues, NoBase

CALC = {"calc.py": "base"}, {"calc.py": "head"}


def fresh(lab, side):
    """The copy's folder and the environment, as a rerun finds them."""
    checkout = lab.workspace.checkout(side)
    return checkout.site.root, lab.workspace.fresh_env(checkout)


def contents(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith((".git", "luck.py"))}


def test_the_base_has_its_own_files_and_no_source_that_is_not_committed(bench):
    bench.pull_request({"calc.py": "base", "gone.py": "base"}, {"calc.py": "head", "gone.py": None, "new.py": "head"})
    bench.write({"draft.py": "head", "build/out": "built"})
    lab = bench.lab()
    assert contents(fresh(lab, "base")[0]) == {"calc.py": "base", "gone.py": "base", "build/out": "built"}
    assert lab.workspace.base_check.lent == {"build/out"}


@pytest.mark.parametrize("side", ["head", "base"])
def test_what_the_first_run_did_to_the_checkout_is_undone(bench, side):
    before = {"snapshot": "old", "data/lock": "old"}
    bench.pull_request(before | CALC[0], CALC[1]).write({"build/out": "built"})
    since = moment()
    bench.write({"snapshot": "new", "data/lock": None, "memo": "new", "build/memo": "new", "build/unpacked": "new"})
    os.utime(bench.root / "build/unpacked", (1e9, 1e9))
    (bench.root / "made").mkdir()
    root, _ = fresh(bench.lab(since=since), side)
    assert contents(root) == before | {"calc.py": side, "build/out": "built"}
    assert not (root / "made").exists()


def test_a_changed_file_that_the_first_run_put_back_is_still_part_of_the_change(bench):
    bench.pull_request({"snapshot": "base"}, {"snapshot": "head", "calc.py": "head"})
    since = moment()
    bench.write({"snapshot": "base"})
    assert contents(fresh(bench.lab(since=since), "base")[0]) == {"snapshot": "base"}


def test_each_rerun_finds_nothing_of_the_last(bench):
    lab = bench.pull_request({"calc.py": "base", "data": "kept"}, CALC[1]).lab()
    root, env = fresh(lab, "head")
    moment()
    for file in (root / "calc.py", root / "memo", Path(env["TMPDIR"], "memo")):
        file.write_text("left")
    (root / "data").unlink()
    (bench.temp / "memo").write_text("left by the first run")
    root, env = fresh(lab, "head")
    assert contents(root) == {"calc.py": "head", "data": "kept"}
    assert [os.listdir(env[name]) for name in ("TMPDIR", "TEMP", "TMP")] == [[]] * 3


@posix
def test_variables_and_links_lead_into_the_copy(bench):
    (bench.root / "link").symlink_to(bench.root / "calc.py")
    bench.env["SOURCE"] = str(bench.root / "calc.py")
    root, env = fresh(bench.pull_request(*CALC).lab(), "base")
    assert (Path(env["SOURCE"]).read_text(), (root / "link").read_text()) == ("base", "base")


@posix
@pytest.mark.parametrize("variable", ["HOME", "XDG_DATA_HOME", "MODEL_CACHE"])
def test_a_cache_keeps_only_what_it_held_before_the_first_run(bench, variable):
    bench.pull_request(*CALC).env[variable] = str(bench.outside)
    (cache := bench.outside / ".cache/models").mkdir(parents=True)
    for name in ("old", "rewritten"):
        (cache / name).write_text("old")
    since = moment()
    for name in ("new", "rewritten"):
        (cache / name).write_text("new")
    _, env = fresh(bench.lab(since=since), "head")
    assert os.listdir(Path(env[variable], ".cache/models")) == ["old"]


def test_a_copy_gets_only_older_bytecode_of_its_own_sources(bench):
    bench.pull_request({"same.py": "", "late.py": "", **CALC[0]}, CALC[1])
    bench.write({"__pycache__/calc.x.pyc": "", "__pycache__/same.x.pyc": ""})
    since = moment()
    bench.write({"__pycache__/late.x.pyc": ""})
    assert os.listdir(fresh(bench.lab(since=since), "base")[0] / "__pycache__") == ["same.x.pyc"]


def test_the_bases_version_is_no_newer_than_the_rest(bench):
    bench.pull_request({"out": "", **CALC[0]}, CALC[1])
    root, _ = fresh(bench.lab(), "base")
    assert (root / "calc.py").stat().st_mtime <= (root / "out").stat().st_mtime


@pytest.mark.parametrize(
    ("file", "setup", "doubted"),
    [
        ("calc.py", None, False),
        ("start.py", None, True),
        ("start.py", "git --version", True),
        ("vars", None, True),
        ("vars", "git --version", True),
        ("fast.c", None, True),
        ("fast.c", "git --version", False),
    ],
)
def test_a_change_that_an_earlier_step_may_have_applied_puts_the_base_in_doubt(bench, file, setup, doubted):
    bench.pull_request({file: "LIMIT=1"}, {file: "LIMIT=2"}).env["LIMIT"] = "2" if file == "vars" else ""
    lab = bench.lab(wrapper="python start.py", base_setup=setup)
    lab.workspace.checkout("base")
    doubt = lab.workspace.base_check.standing_doubt
    assert f"touches {file}" in doubt if doubted else doubt is None


@pytest.mark.parametrize("installed", ["head", "altered"])
def test_an_installed_copy_is_rewound_unless_it_was_altered_and_is_wired_either_way(bench, installed):
    bench.pull_request({"src/calc/__init__.py": "base"}, {"src/calc/__init__.py": "head", "src/calc/new.py": ""})
    copy = shutil.copytree(bench.root / "src/calc", bench.outside / "calc")
    (copy / "__init__.py").write_text(installed)
    lab = bench.lab()
    lab.runner.import_path = [str(bench.outside)]
    moves = [(old, contents(new)) for old, new in lab.workspace.checkout("base").moves]
    assert moves == [(copy, {"__init__.py": "base"})] * (installed == "head")
    assert copy / "__init__.py" in lab.workspace.base_check.wires()


@posix
def test_what_the_set_up_built_stands_in_for_the_changes_build(bench):
    bench.pull_request(*CALC).write({"build/out": "head"})
    memo = bench.outside / "installed"
    lab = bench.lab(base_setup=f"mkdir build; cp calc.py build/out; sleep 0.02; touch '{memo}'")
    assert contents(fresh(lab, "base")[0]) == {"calc.py": "base", "build/out": "base"}
    assert (bench.root / "build/out").read_text() == "head"
    start, end = lab.workspace.head_check.setup_time
    assert start <= memo.stat().st_mtime <= end


@posix
def test_the_set_up_installs_into_an_environment_of_its_own(bench):
    lab = bench.pull_request(*CALC).lab(base_setup=f'echo "$PIP_PYTHON $(command -v python) {sys.executable}" > used')
    lab.runner.python = sys.executable
    root, env = fresh(lab, "base")
    own = lab.workspace.checkout("base").site.python
    assert (root / "used").read_text().split() == [own] * 3
    assert (own != sys.executable, Path(env["VIRTUAL_ENV"]) / "bin/python") == (True, Path(own))


@posix
def test_a_changed_dependency_that_the_set_up_did_not_install_is_known_as_the_changes(bench):
    bench.pull_request({"requirements.txt": "psutil==6"}, {"requirements.txt": "psutil==7"})
    # Alibi would install pip into an empty environment, which takes seconds.
    (bench.outside / "ensurepip.py").touch()
    bench.env["PYTHONPATH"] = str(bench.outside)
    lab = bench.lab(base_setup="true")
    lab.runner.python = sys.executable
    lab.workspace.checkout("base")
    assert "psutil" in {Path(path).name for path in lab.workspace.base_check.borrowed}


@posix
@pytest.mark.parametrize(("setup", "budget", "why"), [("exit 7", 60, "exit status 7"), ("sleep 9", 0.01, "budget")])
def test_a_set_up_that_does_not_finish_leaves_no_base(bench, setup, budget, why):
    with pytest.raises(NoBase, match=why):
        bench.pull_request(*CALC).lab(base_setup=setup, budget=budget).workspace.checkout("base")


def test_a_pointer_into_git_lfs_is_not_the_bases_file(bench):
    bench.pull_request({"model": "version https://git-lfs.github.com/spec/v1\n"}, {"model": "weights"})
    assert "Git LFS" in str(bench.lab().workspace.change)


def test_the_tested_tree_is_no_base_and_in_ci_an_earlier_steps_edit_does_not_make_it_one(bench):
    bench.pull_request(*CALC).git("checkout", "-q", "main")
    assert "very tree under test" in str(bench.lab().workspace.change)
    bench.write(CALC[1])
    assert list(bench.lab().workspace.change) == ["calc.py"]
    assert "very tree under test" in str(bench.lab(clues=BaseClues(in_ci=True)).workspace.change)


def test_the_base_has_its_own_commit_of_a_submodule_and_none_without_it(bench):
    bench.pull_request(*CALC)
    library, bench.root = bench.root, bench.outside
    bench.git("init", "-q", "-b", "main")
    bench.git("submodule", "add", "-q", "-b", "main", library.as_uri(), "lib")
    bench.commit({})
    bench.git("checkout", "-q", "-b", "pr")
    bench.git("-C", "lib", "checkout", "-q", "origin/pr")
    bench.commit({})
    assert (fresh(bench.lab(), "base")[0] / "lib/calc.py").read_text() == "base"
    bench.git("rm", "-qf", "lib")
    assert "the submodule lib is gone" in str(bench.lab().workspace.change)
