"""Which files make a pass here, or a failure on the base, not count."""

import os
import tempfile
from pathlib import Path

import pytest
from benches import posix

from ci_alibi.trees.change import Versions
from ci_alibi.trees.inventory import Inventory
from ci_alibi.trees.opened_files import Opened
from ci_alibi.trees.verify import BaseCheck, HeadCheck, Use

CHECKOUT, BUILD, FIRST_RUN, LEFT, SET_UP, RERUN = 100, 150, 200, 250, 300, 400
"""Times, in their order."""


@pytest.fixture
def top(tmp_path):
    return tmp_path.resolve()


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (CHECKOUT, CHECKOUT))
    return file


def head_check(top, env=None, named=True):
    return HeadCheck(
        since=FIRST_RUN,
        ours=[top / "ours"],
        env=env or {},
        in_repository=lambda _: named,
        setup_times=[(SET_UP, SET_UP)],
    )


def on_head(top, *uses, **options):
    uses = [Use(how, str(top / name), changed) for how, name, changed in uses]
    return head_check(top, **options).doubt(uses, RERUN, [top / "ours/base"])


@pytest.mark.parametrize(
    ("uses", "doubt"),
    [
        ([("read", "memo", LEFT)], "left behind"),
        ([("look", "memo", LEFT)], "left behind"),
        ([("read", "memo", LEFT), ("write", "memo", LEFT)], "left behind"),
        ([("read", "library.py", SET_UP)], "the base's set-up wrote"),
        ([("read", "ours/base/calc.py", CHECKOUT)], "calc.py from the base's checkout"),
    ],
)
def test_a_pass_may_owe_nothing_to_an_earlier_run_or_to_the_base(top, uses, doubt):
    assert doubt in on_head(top, *uses).text


@pytest.mark.parametrize(
    "uses",
    [
        [("read", "memo", BUILD)],
        [("read", "memo", RERUN)],
        [("look", "memo", 0)],
        [("write", "memo", LEFT), ("read", "memo", LEFT)],
        [("spared", "report.xml", LEFT), ("look", "report.xml", LEFT)],
        [("read", "ours/head/calc.py", LEFT)],
        [("read", "library.pyc", LEFT)],
    ],
    ids=["older", "newer", "absent", "written first", "a report", "in the copy", "bytecode"],
)
def test_other_files_leave_a_pass_alone(top, uses):
    assert on_head(top, *uses) is None


@posix
def test_a_link_from_the_copy_hides_no_leftover(top):
    (top / "ours").mkdir()
    (top / "ours/cache").symlink_to(top / "cache")
    assert on_head(top, ("read", "ours/cache/memo", LEFT)).kind == "leftover"


def test_a_failure_on_the_base_may_use_its_own_set_up_but_no_leftover(top):
    check, memo = head_check(top), str(top / "memo")
    assert check.doubt_on_base([Use("read", memo, LEFT)], RERUN).kind == "leftover"
    assert check.doubt_on_base([Use("read", memo, SET_UP)], RERUN) is None


def test_only_a_folder_that_the_project_names_is_shared_on_purpose(top):
    folder, memo = str(top / "db"), ("read", "db/memo", LEFT)
    assert on_head(top, memo, env={"DB": folder}) is None
    assert on_head(top, memo, env={"DB": folder}, named=False)
    assert on_head(top, memo, env={"DB": str(top / "another")})
    assert on_head(top, memo, env={"DB_CACHE": folder})
    assert on_head(top, memo, env={"RUNNER_TEMP": folder})
    assert on_head(top, memo, env={"DB": folder, "PATH": str(top / "db/bin")})
    assert on_head(top, ("read", "db/site-packages/memo", LEFT), env={"DB": folder})
    assert on_head(top, ("read", "db/memo", SET_UP), env={"DB": folder})


def test_a_word_in_a_variable_names_no_folder(top, monkeypatch):
    monkeypatch.chdir(top)
    assert on_head(top, ("read", "db/memo", LEFT), env={"MODE": "db"})


@pytest.mark.parametrize("folder", [Path(tempfile.gettempdir()), Path.home()], ids=["temporary", "home"])
def test_a_folder_that_everything_uses_is_not_shared_on_purpose(top, folder):
    assert on_head(top, ("read", folder / "memo", LEFT), env={"DATA": str(folder), "PATH": Path(top.anchor).as_posix()})


def base_check(top, removes=None, **fields):
    """The change edits calc.py and adds new.py."""
    change = {
        "calc.py": Versions(put(top / "home/calc.py", "edited"), put(top / "old/calc.py", "as it was")),
        "new.py": Versions(put(top / "home/new.py", "added"), None),
    }
    if removes:
        change[removes] = Versions(None, put(top / "old" / removes, "removed"))
    tracked = {name: top / "home" / name for name in ("calc.py", "new.py", "same.py")}
    return BaseCheck(
        change=change,
        inventory=Inventory(top / "home", tracked=tracked, shared=["venv"]),
        root=top / "ours/base",
        ours=[top / "ours"],
        since=FIRST_RUN,
        **{"lent": {"build/out"}, "installed": {put(top / "site/calc.py", "altered"): "calc.py"}} | fields,
    )


@pytest.mark.parametrize(
    ("how", "name", "changed", "doubt"),
    [
        ("read", "home/calc.py", CHECKOUT, "this change's version of calc.py"),
        ("read", "home/__pycache__/calc.cpython-311.pyc", CHECKOUT, "this change's version of calc.py"),
        ("look", "home/new.py", CHECKOUT, "this change's version of new.py"),
        ("read", "site/calc.py", 1, "this change's version of calc.py"),
        ("read", "copied/calc.py", 1, "this change's version of calc.py"),
        ("read", "site/six.py", 1, "a dependency that this change touches"),
        ("read", "ours/base/build/out", 1, "used build/out, which an earlier step may have made"),
        ("read", "home/build/out", 1, "used build/out, which an earlier step may have made"),
        ("read", "opt/program", BUILD, "an earlier step may have made"),
        ("read", "ours/base/calc.py", BUILD, None),
        ("look", "ours/base/build/out", BUILD, None),
        ("look", "home/calc.py", CHECKOUT, None),
        ("read", "home/same.py", CHECKOUT, None),
        ("read", "home/venv/site-packages/library.py", BUILD, None),
        ("read", "unrelated/calc.py", 1, None),
        ("read", "opt/program", 1, None),
        ("read", "opt/python3", BUILD, None),
    ],
)
def test_a_failure_on_the_base_may_owe_nothing_to_the_change(top, how, name, changed, doubt):
    put(top / "copied/calc.py", "edited")
    put(top / "unrelated/calc.py", "another")
    check = base_check(top, borrowed=[str(top / "site/six").lower()])
    for _ in range(2):  # It remembers the files that it has cleared.
        found = check.doubt([Use(how, str(top / name), changed)], Opened())
        assert doubt in found.text if doubt else found is None


@posix
def test_a_link_from_the_bases_copy_hides_no_file_of_the_change(top):
    check = base_check(top)
    check.root.mkdir(parents=True)
    (check.root / "link").symlink_to(top / "home/calc.py")
    assert "version of calc.py" in check.doubt([Use("read", str(check.root / "link"), CHECKOUT)], Opened()).text


def test_a_standing_doubt_and_an_opened_file_need_no_log(top):
    opened = Opened()
    assert base_check(top).doubt([], opened) is None
    assert base_check(top, standing_doubt="It was built.").doubt([], opened).text == "It was built."
    opened.names = ["calc.py"]
    assert "version of calc.py" in base_check(top).doubt([], opened).text


@pytest.mark.parametrize(
    ("child", "armed", "removes", "doubted"),
    [
        ("python -I tool", False, None, True),
        ("sh -c tool", False, None, True),
        ("python -I tool", True, "gone.py", True),
        ("python -I tool", True, None, False),
        ("python -I tool", True, "gone.md", False),
        ("git status", False, None, False),
    ],
)
def test_a_child_that_cannot_be_followed_is_left_to_the_watch_on_opens_only_if_that_can_tell(
    top, child, armed, removes, doubted
):
    opened = Opened()
    opened.armed = armed
    assert bool(base_check(top, removes).doubt([Use("blind", child, 0)], opened)) is doubted


def test_each_place_that_holds_the_changes_version_is_watched(top):
    compiled = put(top / "home/__pycache__/calc.cpython-311.pyc", "compiled")
    edited = dict.fromkeys([top / "home/calc.py", top / "site/calc.py", compiled], "calc.py")
    assert base_check(top, "gone.py").watched_files() == edited | {top / "home/new.py": "new.py"}
