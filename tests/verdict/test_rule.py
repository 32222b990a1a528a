"""A quick, seeded cut of benchmarks/error_rates.py, and the order search on its own."""

from random import Random

import pytest
from simulation import FAILED, fix_is_accepted, investigation

from ci_alibi.model.evidence import PASSED, Trial
from ci_alibi.verdict.draws import may_share
from ci_alibi.verdict.order import shrink


@pytest.mark.parametrize("quick", [True, False])
@pytest.mark.parametrize(
    ("head", "base", "least", "most"),
    [(0.05, 0.05, 0, 1), (0.5, 0.5, 0, 1), (1, 1, 0, 0), (0.2, 0, 145, 150), (1, 0.3, 149, 150), (1, 0, 150, 150)],
)
def test_how_many_of_150_block(head, base, least, most, quick):
    dice = Random(1)
    assert least <= sum(investigation(head, base, dice, quick=quick)[0].blocking for _ in range(150)) <= most


@pytest.mark.parametrize("quick", [True, False])
@pytest.mark.parametrize("runs", range(12))
def test_no_budget_is_so_short_that_it_clears_a_plain_regression(runs, quick):
    assert investigation(1, 0, Random(0), quick=quick, runs=runs)[0].blocking


def test_false_fixes_are_refused():
    dice = Random(1)
    assert sum(fix_is_accepted(0.1, dice) for _ in range(1000)) <= 15
    assert fix_is_accepted(0, dice)


def test_forks_share_a_seed_only_late_and_only_while_the_outcome_does_not_follow_it():
    first = [PASSED, FAILED] * 10
    assert not may_share(Trial(head=first[:19]), "head")
    assert may_share(Trial(head=first + first[:5]), "head")
    assert not may_share(Trial(head=first + [PASSED] * 5, base=first + [FAILED] * 5), "head")


@pytest.mark.parametrize("seed", range(30))
def test_shrinking_finds_exactly_the_tests_that_are_needed(seed):
    dice, tried = Random(seed), []
    tests = [f"t{number:03}" for number in range(dice.randint(3, 500))]
    needed = sorted(dice.sample(tests, dice.randint(1, 3)))

    def has_effect(order):
        assert order == sorted(order)
        tried.append(order)
        return set(needed) <= set(order)

    misleading = [[dice.sample(tests, 2), ["another"]], []]
    assert shrink(tests, has_effect, misleading, {test: dice.random() for test in tests}) == needed
    assert len(tried) <= (13 if len(needed) == 1 else 13 + 18 * len(needed))


@pytest.mark.parametrize("culprit", ["t000", "t250", "t499"])
def test_state_that_few_tests_changed_is_suspected_first(culprit):
    tests, tried = [f"t{number:03}" for number in range(500)], []
    clue = [tests[::2], [culprit, "t100"]]

    def has_effect(order):
        tried.append(order)
        return culprit in order

    assert shrink(tests, has_effect, [clue], {}) == [culprit]
    assert len(tried) <= 5
    assert sum(map(len, tried)) < 150
