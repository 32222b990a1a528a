"""Plays the real decision rule against a test whose true failure rates are known, with the default budget.

It follows every course that the runs can take, and draws seeded lots among the rarest ones.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from random import Random

from ci_alibi.model.evidence import PASSED, Attempt, Doubt, Evidence, Failure
from ci_alibi.rerun.scheduler import STRETCHED_S
from ci_alibi.verdict import assessment, findings, proof

FAILED = Attempt("failed", (Failure(message="assert 1 == 2", gist="assert 1 == 2", place=("assertx==2#0",)),))
DOUBTED = Attempt("failed", FAILED.failures, doubt=Doubt("change", "The change touches setup.py."))
VOID = Attempt("invalid", doubt=Doubt("incomplete", "The base's set-up failed."))
DURATIONS = (0.5, 10, 30, 120)
_RUNS = [(setting, side) for setting in ("alone", "in-order") for side in ("head", "base")]


@dataclass(frozen=True)
class Setting:
    seconds: float = 0.5
    before: float = 0
    """How long the tests before it take."""
    base: str = "usable"
    """Or `none`, `unloadable` or `doubted`."""
    budget: float | None = None
    claimed: bool = False
    """It passed in the suite, and the change claims to have fixed it."""

    def cost(self, setting):
        return self.seconds + (self.before if setting == "in-order" else 0)

    def case(self, counts):
        """`counts` has the failures and the passes of each of `_RUNS`."""
        case = Evidence(test="test", first=PASSED if self.claimed else FAILED, quick_replay=not self.before)
        case.no_base = "There is no base." if self.base == "none" else None
        on_base = {"unloadable": (VOID, VOID), "doubted": (DOUBTED, PASSED)}.get(self.base, (FAILED, PASSED))
        for (setting, side), (failed, passed) in zip(_RUNS, counts, strict=True):
            failure, success = on_base if side == "base" else (FAILED, PASSED)
            case.trial(setting).on(side).extend([failure] * failed + [success] * passed)
            case.trial(setting).seconds += (failed + passed) * self.cost(setting)
        budget = STRETCHED_S + self.before + self.seconds if self.budget is None else self.budget
        case.seconds_left = budget - case.alone.seconds - case.in_order.seconds
        return case


@cache
def _step(setting, counts):
    """The runs that come next as far as the budget goes, and the verdict if there are none."""
    case = setting.case(counts)
    runs, left = [], case.seconds_left
    for need in (proof if setting.claimed else assessment).needs(case):
        left -= setting.cost(need[0])
        runs += [_RUNS.index(need)] if left >= 0 else []
    if runs:
        return runs, None
    if setting.claimed:
        claim, finding = proof.judge(case, None)
        return [], "blocked" if finding or claim.blocking else "cleared"
    found = findings.finding(case, assessment.conclude(case))
    return [], "blamed" if found.origin == "introduced" else "blocked" if found.blocking else "cleared"


def rates(head, base, setting, *, rarest=1e-7):
    """How often the test is `cleared`, `blamed`, or `blocked` without blame. `head` and `base` are failure rates."""
    ends, states = Counter(), {((0, 0),) * len(_RUNS): 1.0}
    dice = Random(0)
    while states:
        following = Counter()
        for counts, chance in states.items():
            if chance < rarest * dice.random():
                continue
            chance = max(chance, rarest)  # It stands in for those that were dropped.
            runs, verdict = _step(setting, counts)
            if verdict:
                ends[verdict] += chance
            else:
                following.update(_outcomes(counts, chance, runs, {"head": head, "base": base}))
        states = following
    return ends


def _outcomes(counts, chance, runs, fails):
    if not runs:
        return {counts: chance}
    at, found = runs[0], Counter()
    (failed, passed), rate = counts[at], fails[_RUNS[at][1]]
    for after, share in (((failed + 1, passed), rate), ((failed, passed + 1), 1 - rate)):
        if share:
            found.update(_outcomes((*counts[:at], after, *counts[at + 1 :]), chance * share, runs[1:], fails))
    return found
