"""The promised error rates, by a quick cut of benchmarks/error_rates.py, and the order search on its own."""

from random import Random

import pytest
from simulation import DURATIONS, FAILED, Setting, rates

from ci_alibi.experiments.seeds import may_share
from ci_alibi.experiments.shrink import shrink
from ci_alibi.model.evidence import PASSED, Reruns

BASES = ("usable", "none", "unloadable", "doubted")


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("seconds", DURATIONS)
def test_an_equally_flaky_test_is_seldom_blamed(seconds, base):
    for rate in (0.05, 0.2, 0.5):
        assert rates(rate, rate, Setting(seconds, base=base), rarest=1e-4)["blamed"] <= 0.002


@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("seconds", DURATIONS)
def test_a_new_flake_is_seldom_cleared(seconds, base, before):
    on_base = 0.2 if base == "doubted" else 0  # A base that has used the change fails as the change does.
    assert rates(0.2, on_base, Setting(seconds, before, base), rarest=1e-4)["cleared"] <= 0.02


@pytest.mark.parametrize("runs", [*range(1, 66), 80, 100, 119, 120, 150])
def test_no_budget_clears_more_new_flakes(runs):
    assert rates(0.2, 0, Setting(1, budget=runs), rarest=1e-5)["cleared"] <= 0.02


@pytest.mark.parametrize("seconds", DURATIONS)
def test_a_false_fix_is_seldom_accepted(seconds):
    assert rates(0.1, 0, Setting(seconds, claimed=True))["cleared"] <= 0.01


@pytest.mark.parametrize("seconds", [0.5, 10, 30])
def test_an_old_flake_and_a_true_fix_are_settled(seconds):
    assert rates(0.05, 0.05, Setting(seconds), rarest=1e-5)["blocked"] <= 0.05
    assert rates(0, 0, Setting(seconds, claimed=True)) == {"cleared": 1}


@pytest.mark.parametrize("before", [0, 30])
@pytest.mark.parametrize("seconds", DURATIONS)
def test_steady_failures_are_settled(seconds, before):
    assert rates(1, 0, Setting(seconds, before)) == {"blamed": 1}
    assert rates(1, 1, Setting(seconds, before)) == {"cleared": 1}


@pytest.mark.parametrize("base", BASES[1:])
@pytest.mark.parametrize("seconds", DURATIONS)
def test_one_pass_does_not_clear_a_test_that_has_no_usable_base(seconds, base):
    assert rates(0.9, 0.9, Setting(seconds, base=base))["cleared"] == 0


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize("budget", range(40))
def test_no_budget_is_so_short_that_it_clears_a_steady_regression(budget, before):
    assert rates(1, 0, Setting(1, before, budget=budget))["cleared"] == 0
    assert rates(1, 0.3, Setting(1, before, budget=budget))["cleared"] <= 0.003


def test_forks_share_a_seed_only_late_and_only_while_the_outcome_does_not_follow_it():
    first = [PASSED, FAILED] * 10
    assert not may_share(Reruns(head=first[:19]), "head")
    assert may_share(Reruns(head=first + first[:5]), "head")
    assert not may_share(Reruns(head=first + [PASSED] * 5, base=first + [FAILED] * 5), "head")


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
