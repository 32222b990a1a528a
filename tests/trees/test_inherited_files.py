"""Files of the machine that are newer than the change, and yet are not its work."""

import os
from pathlib import Path

import pytest
from benches import linux, moment, posix, within

from ci_alibi.model.run import BASE, HEAD
from ci_alibi.trees import harmless
from ci_alibi.trees.change import Versions
from ci_alibi.trees.uses import Use


@linux
def test_the_images_files_and_the_interpreters_library_are_not_made_from_an_old_change(bench):
    bench.pull_request({"fast.c": "base"}, {"fast.c": "head"})
    os.utime(bench.root / "fast.c", (1, 1))
    files = [Path("/usr/bin/env"), bench.outside / "libpython3.so", bench.outside / "libfast.so"]
    for file in files[1:]:
        file.touch()
    workspace = bench.launcher(base_setup="true").workspace
    base = workspace.prepared(BASE, within())
    doubts = [workspace.doubt(base, [Use("read", str(file), file.stat().st_ctime)], moment(), "") for file in files]
    assert list(map(bool, doubts)) == [False, False, True]


@posix
@pytest.mark.parametrize(("then", "doubted"), [("true", False), ("echo patched >> linked", True)])
def test_a_new_hard_link_to_an_installed_file_is_no_write(bench, then, doubted):
    (file := bench.outside / "installed").touch()
    bench.pull_request({"calc.py": "base"}, {"calc.py": "head"})
    workspace = bench.launcher(base_setup=f"ln '{file}' linked; {then}").workspace
    head, _ = (workspace.prepared(tree, within()) for tree in (HEAD, BASE))
    assert bool(workspace.doubt(head, [Use("read", str(file), file.stat().st_ctime)], moment(), "")) == doubted


@pytest.mark.parametrize(
    ("base", "head", "named"),
    [
        ("torch>=1.9", "torch>=2.1", False),
        ('deps = ["torch>=1.9", "six==1"]', 'deps = ["torch >= 2", "six==1"]', False),
        ("", "torch>=2.1", True),
        ("torch==1.9", "torch>=2.1", True),
        ("torch>=1.9,<2", "torch>=1.9", True),
        ("torch>=1.9\ntorch==2.0", "torch>=1.9\ntorch==2.1", True),
    ],
)
def test_a_lowest_version_does_not_decide_which_is_installed(tmp_path, base, head, named):
    for name, text in {"base": base, "head": head}.items():
        (tmp_path / name).write_text(text)
    change = {"requirements.txt": Versions(tmp_path / "head", tmp_path / "base")}
    assert ("torch" in harmless.pinned(change, change, floors=False)) == named
