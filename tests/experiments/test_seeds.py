"""When forks of one server may stand for several reruns."""

from dataclasses import replace

import pytest
from verdict.cases import FAILED, PASSED, runs

from ci_alibi.experiments.seeds import block_start, may_share
from ci_alibi.model.evidence import Reruns


def test_forks_share_a_seed_only_late_and_only_while_the_outcome_does_not_follow_it():
    first = [PASSED, FAILED] * 10
    assert not may_share(Reruns(head=first[:19]), "head")
    assert may_share(Reruns(head=first + first[:5]), "head")
    assert not may_share(Reruns(head=first + [PASSED] * 5, base=first + [FAILED] * 5), "head")


def test_runs_that_can_clear_a_test_never_share_a_seed():
    assert not may_share(Reruns(head=[PASSED] * 40, base=[PASSED] * 19), "base")
    assert may_share(Reruns(head=[PASSED] * 40, base=[PASSED] * 20), "base")
    assert [block_start(draw) for draw in (20, 24, 25, 31)] == [20, 20, 25, 30]


@pytest.mark.parametrize("side", ["head", "base"])
def test_a_failure_that_follows_the_seed_is_not_counted_five_times(side):
    control = Reruns(head=runs(2, 25), base=runs(2, 25))
    assert not may_share(replace(control, **{side: runs(2, 25) + [FAILED] * 5}), "head")
    assert may_share(control, "head")
