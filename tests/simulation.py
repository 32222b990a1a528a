"""Plays the decision rule against tests whose true failure rates are known."""

from random import Random

from ci_alibi.model.evidence import PASSED, Attempt, Case, Failure
from ci_alibi.verdict import assessment, findings, proof

FAILED = Attempt("failed", (Failure(message="assert False", gist="assert False"),))
SECONDS_A_RUN = 0.5
BUDGET_RUNS = 1200


def play(case, ask, rates, dice: Random, runs=BUDGET_RUNS):
    """Make the runs that `ask` wants, as far as the budget goes. Returns how many."""
    made = 0
    while made < runs and (needs := ask(case)):
        for setting, side in needs:
            case.trial(setting).on(side).append(FAILED if dice.random() < rates[side] else PASSED)
            case.trial(setting).seconds += SECONDS_A_RUN
            made += 1
    return made


def investigation(head, base, dice, *, quick, runs=BUDGET_RUNS):
    """The finding for a test that has just failed, and the reruns that it took."""
    case = Case(test="test", first=FAILED, quick_replay=quick)
    made = play(case, assessment.needs, {"head": head, "base": base}, dice, runs)
    return findings.finding(case, assessment.conclude(case)), made


def fix_is_accepted(rate, dice):
    case = Case(test="test", first=FAILED if dice.random() < rate else PASSED, quick_replay=False)
    play(case, proof.needs, {"head": rate}, dice)
    return proof.judge(case, None)[0].status == "holds"
