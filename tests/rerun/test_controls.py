"""The run in place and the traced run, with the real pytest."""

import pytest
from benches import linux, posix, within

from ci_alibi.model.evidence import Conditions
from ci_alibi.model.run import BASE, HEAD
from ci_alibi.runners.interface import RunPlan

TEST = "test_a.py::test_it"


def one(*lines):
    return {"test_a.py": "import os, subprocess\n\ndef test_it():\n" + "".join(f"    {line}\n" for line in lines)}


def run(launcher, tree, control=None):
    return launcher.run(tree, RunPlan(select=[TEST], conditions=Conditions(control=control)), within())


def test_a_run_in_place_has_the_first_runs_folders_and_keeps_its_reports_and_artifacts(bench):
    test = one(
        "from luck import turn",
        "open('shot.png', 'w').write(str(number := turn()))",
        "open(f'trace-{number}', 'w')",
        f"assert (os.getcwd(), os.environ['TMPDIR']) == {str(bench.root), str(bench.temp)!r}",
    )
    launcher, _ = bench.pull_request(test).pytest_launcher("--junitxml=report.xml")
    before = {file: file.read_bytes() for file in bench.root.iterdir() if file.is_file()}
    assert run(launcher, HEAD, "in-place").attempt(TEST).passed
    assert {file: file.read_bytes() for file in bench.root.iterdir() if file.is_file()} == before
    assert bench.root / "shot.png" in before


@linux
@pytest.mark.parametrize(
    ("tree", "script", "doubt"),
    [
        (HEAD, "[ -e {outside}/memo ] || touch {outside}/memo", "left behind"),
        (BASE, "cat {root}/calc.py", "this change's version of calc.py"),
        (BASE, "cat calc.py", None),
    ],
)
def test_a_traced_run_follows_a_child_in_any_language(bench, tree, script, doubt):
    script = script.format(outside=bench.outside, root=bench.root)
    bench.pull_request({"calc.py": "", **one(f"os.system({script!r})")}, {"calc.py": "edited = 1"})
    bench.write({"build/unused": ""})
    launcher, _ = bench.pytest_launcher()
    found = run(launcher, tree, "traced").doubt
    assert doubt in found.text if doubt else found is None


@posix
def test_the_base_cannot_write_to_the_checkout(bench):
    bench.pull_request(
        one(f"open({str(bench.root / 'tests/data.txt')!r}, 'w')"), {"tests/data.txt": "mine", **one("pass")}
    )
    result = run(bench.pytest_launcher()[0], BASE)
    assert ((bench.root / "tests/data.txt").read_text(), "tried to write" in result.doubt.text) == ("mine", True)
