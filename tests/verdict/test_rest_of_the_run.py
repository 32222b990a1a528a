"""What keeps a run from being cleared although its failed tests are excused."""

import pytest
from verdict.cases import FAILED, PASSED, SKIPPED, failed

from ci_alibi.model.recording import Ending, Recording
from ci_alibi.verdict.rest_of_run import unexplained, unseen


def recording(**changes):
    usual = {
        "attempts": {"old": FAILED, "good": PASSED},
        "final": {"old": "failed", "good": "passed"},
        "collected": ["old", "good"],
        "ending": Ending(status=1, explained=True),
    }
    return Recording(**usual | changes)


TROUBLES = {
    "the runner died outside any test": ({"ending": None}, -11),
    "the runner died, with no known status": ({"ending": None}, None),
    "the runner died with status 0": ({"ending": None}, 0),
    "the runner died before any test": ({"ending": None, "attempts": {}}, 1),
    "a plugin set the status": ({"ending": Ending(status=3, explained=False)}, 3),
    "a plugin set the status, in a longer command": ({"ending": Ending(status=1, explained=False)}, None),
    "a crash at exit": ({}, 139),
    "a signal at exit": ({}, -6),
    "status 0 after a failure": ({}, 0),
}


@pytest.mark.parametrize(("changes", "status"), TROUBLES.values(), ids=TROUBLES)
def test_trouble_outside_the_tests_is_a_problem(changes, status):
    assert unexplained(recording(**changes), status)


def test_failed_tests_explain_their_status_and_their_crash():
    control = recording(ending=None, attempts={"good": PASSED, "old": failed(phase="crash")})
    assert unexplained(control, -11) is unexplained(recording(), 1) is unexplained(recording(), None) is None


HIDDEN = {
    "-x left a test unrun": {"collected": ["old", "good", "later"]},
    "the runner died": {"ending": None},
    "collection did not finish": {"collected": None},
    "a gate's outcome": {"gates": ["the coverage gate"]},
}


@pytest.mark.parametrize("changes", HIDDEN.values(), ids=HIDDEN)
def test_what_an_excused_failure_hides_has_to_be_run(changes):
    assert unseen(recording(**changes))
    control = recording()
    assert unseen(control) is None


def test_no_failure_is_left_out_of_a_recording():
    found = recording(attempts={"old": FAILED, "good": PASSED, "off": SKIPPED, "test_b.py": failed(phase="collect")})
    assert list(found.failures) == ["old", "test_b.py"]
    assert found.unloaded == ["test_b.py"]
    assert recording(collected=None).unloaded == ["old"]


@pytest.mark.parametrize("how", ["distributed", "concurrent"])
def test_a_parallel_run_is_not_taken_for_a_serial_one(how):
    assert recording(**{how: True}).parallel
    control = recording()
    assert not control.parallel
