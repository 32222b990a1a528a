"""An old polluter is no alibi for a new one."""

import pytest
from projects import PYTEST

VICTIM = "test_z.py::test_victim"
STATE = "seen = set()\ndef use(): {}\n"
BASE = {"state.py": STATE.format("pass"), "test_z.py": "import state\ndef test_victim(): assert not state.seen\n"}
LEAKS = {"state.py": STATE.format("seen.add(1)")}
BODIES = {"old": "state.seen.add(1)", "older": "state.seen.update([1])", "new": "state.use()"}
pytestmark = pytest.mark.slow


def suite(*names):
    return {"test_a.py": "import state\n" + "".join(f"def test_{name}(): {BODIES[name]}\n" for name in names)}


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (suite("old", "new"), LEAKS),
        (suite("new", "old"), LEAKS),
        (suite("old", "new", "older"), LEAKS),
        (suite("old") | LEAKS, suite("old", "new")),
        (suite("new") | {"test_b.py": "import state\nstate.seen.add(1)\n"}, LEAKS),
    ],
    ids=["behind", "in front", "between two", "a new test", "behind an import"],
)
def test_a_new_polluter_blocks(project, base, head):
    outcome = project.pull_request(BASE | base, head).run()
    assert (outcome.status, outcome.verdicts) == (1, {VICTIM: (True, "order-dependent", "introduced")})
    assert outcome[VICTIM]["culprits"] == ["test_a.py::test_new"]
    assert "1 failed, 1 passed" in project.shell(outcome[VICTIM]["reproduce"]).stdout


def test_a_renamed_polluter_is_still_old(project):
    renamed = {"test_a.py": suite("old")["test_a.py"].replace("test_old", "test_renamed")}
    assert project.pull_request(BASE | suite("old"), renamed).run(command=PYTEST).status == 0
