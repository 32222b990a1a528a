"""What release d1b7980 stored still opens whole. That release wrote the samples: never edit or regenerate them."""

import json
import zlib
from base64 import b64decode
from datetime import date
from pathlib import Path

import msgspec
import pytest

from ci_alibi.cli.record import read_for_history
from ci_alibi.disabled.lists import load_given_list, parse_own_list
from ci_alibi.disabled.references import Home
from ci_alibi.history.branch import FORMAT_FILE
from ci_alibi.history.runs import FORMAT, parse, path_of
from ci_alibi.publish.comment import comment_body
from ci_alibi.publish.comment_state import pack, unpack
from ci_alibi.render.links import Links
from ci_alibi.system.result_file import read_result

SAMPLES = Path(__file__).with_name("d1b7980")
HEAD, BASE = "7a3f041bee361fdf71993aa25a623f0907333698", "99588d87572fc0e4923136e0f54f42ef2690bd5c"


def assert_keeps(opened, stored):
    """Every stored field has its name and its value. A later release may have added others."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_keeps(opened[name], value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_keeps(*pair)
    else:
        assert opened == stored


@pytest.mark.parametrize(("name", "read"), [("result.json", read_result), ("reruns.json", read_for_history)])
def test_a_result_file_loses_no_field(name, read):
    assert_keeps(msgspec.to_builtins(read(SAMPLES / name)), json.loads((SAMPLES / name).read_bytes()))


def test_a_result_file():
    result = read_result(SAMPLES / "result.json")
    assert (result.commit, result.base, result.blocking) == (HEAD, BASE, True)
    assert [(one.test, one.blocking, one.alibi) for one in result.findings] == [
        ("test_shop.py::test_total", True, None),
        ("test_shop.py::test_empty", False, "broken-on-base"),
    ]
    assert [one.excerpt for one in result.problems] == ["pytest had an internal error."]
    assert [(one.issue, one.status, one.runs, one.blocking) for one in result.claims] == [("#41", "holds", 44, False)]


def test_the_history_branch():
    branch = SAMPLES / "history"
    files = {path.relative_to(branch).as_posix(): path.read_bytes() for path in branch.rglob("*.jsonl")}
    history = parse(files)
    assert int((branch / FORMAT_FILE).read_bytes()) == FORMAT
    assert history.damaged == []
    for run in history.runs:
        assert_keeps(msgspec.to_builtins(run), json.loads(files[path_of(run)]))
    suite, reruns = history.runs
    assert (suite.job, suite.commit, suite.whole) == ("linux", BASE, True)
    assert [(one.test, one.kind) for one in suite.failures] == [("test_shop.py::test_empty", "consistent")]
    assert [(one.alone, one.in_order, one.failed) for one in reruns.watched] == [(1, 3, 4), (1, 3, 0)]


def test_a_disabled_list_and_its_export():
    entries = parse_own_list((SAMPLES / "disabled-tests.yml").read_bytes(), Home())
    assert [(one.test, one.issue, one.platforms, one.until) for one in entries] == [
        ("test_shop.py::test_discount", "#41", (), None),
        ("test_shop.py::test_gpu*", "#42", ("linux", "rocm"), date(2099, 1, 31)),
    ]
    assert load_given_list(str(SAMPLES / "disabled.json"), Home()).entries == entries


def test_a_comments_hidden_state():
    body = (SAMPLES / "comment.md").read_text("utf-8")
    state = unpack(body)
    assert state.head_sha == HEAD
    assert [(job.result.job, job.run.run_id, len(job.result.findings)) for job in state.jobs] == [("linux", 500, 2)]
    assert [(check.name, check.alibi) for check in state.other_jobs.checks] == [("CI / lint", "broken-on-base")]
    assert state.other_jobs.pending == ("CI / mac",)
    assert [(one.passed, one.runs) for one in state.pass_counts] == [(0, 20)]
    assert_keeps(hidden_json(pack(state)), hidden_json(body))
    assert comment_body(state, Links("https://github.com", "acme/widgets", 7)).startswith("## ❌ This change breaks 1")


def hidden_json(body):
    return json.loads(zlib.decompress(b64decode(body.split()[-2])))
