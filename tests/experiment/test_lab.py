"""One rerun is checked before it counts."""

import sys
from dataclasses import replace

import pytest
from benches import CRASHED, FAILED, as_asked, linux, moment, recorded

from ci_alibi.model.evidence import PASSED, Conditions
from ci_alibi.rerun.shortcuts import FastPath
from ci_alibi.runners.interface import RunPlan

TEST = "test_a.py::test_it"
ALONE = RunPlan(select=[TEST], load=[TEST])


@pytest.mark.parametrize(("side", "attempt"), [("head", PASSED), ("base", FAILED)])
def test_a_run_that_used_a_leftover_is_doubted(bench, side, attempt):
    lab = bench.pull_request({}).lab(as_asked({TEST: attempt}))
    assert lab.observe(side, ALONE).attempt(TEST) == attempt
    bench.leave_behind(lab)
    assert "left behind" in lab.observe(side, ALONE).attempt(TEST).doubt.text


@linux
def test_a_program_in_any_language_that_opens_the_change_trips_the_wire(bench):
    lab = bench.pull_request({"data": "1"}, {"data": "2"}).lab()
    lab.runner.argv = ["cat", "data"]
    assert lab.observe("base", ALONE).doubt is None
    lab.runner.argv = ["cat", str(bench.root / "data")]
    assert "this change's version of data" in lab.observe("base", ALONE).doubt.text


def test_a_test_that_the_budget_stopped_did_not_crash(bench):
    lab = bench.pull_request({}).lab(as_asked({TEST: CRASHED}), budget=0)
    lab.runner.argv = [sys.executable, "-c", "import time; time.sleep(60)"]
    assert lab.observe("base", ALONE).attempt(TEST).outcome == "invalid"


def test_a_run_that_cannot_start_shows_nothing(bench):
    lab = bench.pull_request({}).lab(as_asked({TEST: FAILED}))
    lab.runner.argv = ["no-such-runner"]
    assert lab.observe("base", ALONE).attempt(TEST).outcome == "invalid"


def test_the_source_shows_which_tests_are_new(bench):
    bench.pull_request({"a.py": "old", "same.py": "old"}, {"a.py": "old added", "b.py": "old"}).write({"c.py": "old"})
    lab = bench.lab()
    tests = ["a.py::old", "a.py::inherited", "same.py::old", "a.py::added", "b.py::old", "c.py::old"]
    assert [lab.base_lacks(test) for test in tests] == [False] * 3 + [True] * 3


def test_a_pass_on_bytecode_counts_only_after_one_without(bench):
    cold = [FAILED, FAILED, FAILED, PASSED]
    lab = bench.pull_request({}).lab(lambda _, request: recorded({TEST: cold.pop(0) if request.cold else PASSED}))
    lab.runner.python = sys.executable
    fast = FastPath(lab)
    seen = [fast.observe("head", ALONE, [TEST], fork=False).attempt(TEST) for _ in range(6)]
    assert seen == [FAILED] * 3 + [PASSED] * 3


@pytest.mark.parametrize("where", ["checkout", "library"])
def test_a_cold_run_compiles_again_what_earlier_runs_compiled(bench, where):
    test = "def test_it(recwarn):\n    import digits\n    assert not recwarn.list\n"
    ((bench.root if where == "checkout" else bench.outside) / "digits.py").write_text("DIGITS = '\\d'")
    bench.pull_request({"test_a.py": test}).env["PYTHONPATH"] = str(bench.outside)
    lab, first = bench.pytest_lab()
    lab.observe("head", ALONE)
    assert lab.observe("head", ALONE).attempt(TEST).passed
    assert lab.observe("head", replace(ALONE, cold=True)).attempt(TEST).failed
    assert first.attempts[TEST].failed


@linux
def test_a_parent_that_imported_a_leftover_is_not_forked(bench):
    (site := bench.outside / "site-packages").mkdir()
    (site / "library.py").write_text(f"import os\nos.path.exists({str(bench.outside / 'memo')!r})")
    bench.pull_request({"test_a.py": "import library\n\ndef test_it(): pass\n"}).env["PYTHONPATH"] = str(site)
    lab, _ = bench.pytest_lab()
    request = replace(ALONE, preload=("library",))
    seen = lab.observe("head", request)
    assert (seen.forked, seen.attempt(TEST)) == (True, PASSED)
    (bench.outside / "memo").touch()
    moment()
    assert "left behind" in lab.observe("head", replace(request, conditions=Conditions(1))).attempt(TEST).doubt.text
