"""The numbers of the sequential decision rule. `benchmarks/error_rates.py` measures what they achieve."""

from __future__ import annotations

from functools import cache
from math import comb
from typing import NamedTuple

ALIKE_RUNS = 5
"""Runs on each commit, all failing alike, that show a broken base."""
QUIET_RUNS = 20
"""Runs that clear a flaky test. One that fails a fifth of the time survives them once in 87."""
MOST_RUNS = 150
"""A test that fails on both commits, and by now not clearly more often on this one, is cleared."""
PROOF_RUNS = 44
"""Passes that prove a fix. A test that fails a tenth of the time survives them once in 103."""
PATIENCE_S = 60
"""How long a test that keeps passing is rerun."""

CLEAR_CHANCE = 1 / 10_000
"""Blame needs a split that luck alone gives this rarely. The rule looks after every run, hence so small."""
CLEAR_CHANCE_ON_CLEAN_BASE = 1 / 1500
"""The same while the base has never failed. Its first failure ends those looks, so there are few of them."""
LEANING_CHANCE = 0.05
"""When the budget ends, a split this rare blocks."""
SUSPECT_CHANCE = 0.2
"""A split this rare earns more runs."""


class Score(NamedTuple):
    failed: int
    runs: int

    @property
    def passed(self) -> int:
        return self.runs - self.failed


@cache
def chance(head: Score, base: Score) -> float:
    """How often two equally flaky commits put this many of the failures, or more, on the head (Fisher's exact test)."""
    failed = head.failed + base.failed
    ways = sum(comb(head.runs, k) * comb(base.runs, failed - k) for k in range(head.failed, failed + 1))
    return ways / comb(head.runs + base.runs, failed)


def clearly_more_often(head: Score, base: Score) -> bool:
    # Fisher's test ignores how unlikely a clean sweep is in itself: (q(1-q))^6 is at most 1 in 4,096.
    sweep = head.failed == head.runs > ALIKE_RUNS and base.failed == 0 and base.runs > ALIKE_RUNS
    return sweep or chance(head, base) <= (CLEAR_CHANCE if base.failed else CLEAR_CHANCE_ON_CLEAN_BASE)


def rate_missed(passes: int) -> float:
    """The failure rate that this many straight passes rule out with 98% confidence."""
    return float(1 - 0.02 ** (1 / passes))
