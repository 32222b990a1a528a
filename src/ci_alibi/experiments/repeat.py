"""Runs tests a given number of times on the head: new ones, and those that someone asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.experiments.compare import compare
from ci_alibi.experiments.protocol import Experiment, run, time_left
from ci_alibi.model.evidence import Attempt, Conditions, Evidence
from ci_alibi.model.recording import Recording
from ci_alibi.model.run import HEAD, Alone, Replay, RunSpec, Start
from ci_alibi.verdict.assessment import Need, repeats_of_new_test

_HASH_SEEDS = 3
_FORKS_OF_A_SERVER = 35


def repeat_new(first: Recording, tests: Sequence[str], times: int) -> Experiment[list[Evidence]]:
    def needs(evidence: Evidence) -> list[Need]:
        setting = repeats_of_new_test(evidence)
        return [(setting, "head")] if len(evidence.reruns(setting).head) < times else []

    return compare(first, [Evidence(test=test, first=first.attempts[test], why_rerun="new") for test in tests], needs)


def repeat_on_request(tests: Sequence[str], times: int, in_order: int) -> Experiment[list[Evidence]]:
    """Each test `times` times alone, and `in_order` times after the tests that come before it."""
    found = []
    for test in tests:
        attempts = yield from _alone(test, times)
        evidence = Evidence(test=test, first=Attempt("absent"), why_rerun="requested")
        found.append(evidence.adding("alone", "head", attempts))
    for seed in range(in_order):
        if (yield from time_left()) > 0:
            spec = RunSpec(tree=HEAD, context=Replay(), tests=tuple(tests), conditions=Conditions(seed))
            result = yield from run(replace(spec, progress=f"run {seed + 1} of {in_order} in suite order"))
            found = [evidence.adding("in-order", "head", [result.attempt(evidence.test)]) for evidence in found]
    return found


def _alone(test: str, times: int) -> Experiment[list[Attempt]]:
    """The first run is a fresh process. The others are forks of a few servers in turn, each with its hash seed."""
    forks = times > 2 * _HASH_SEEDS
    spec = RunSpec(tree=HEAD, context=Alone(), tests=(test,), start=Start.FORK_AFTER_IMPORTS if forks else Start.FRESH)
    attempts, can_fork = [], False
    for number in range(times):
        if (yield from time_left()) <= 0:
            break
        turn, step = divmod(number - 1, _HASH_SEEDS * _FORKS_OF_A_SERVER)
        shared = [Conditions(1 + turn * _HASH_SEEDS + each) for each in range(_HASH_SEEDS)]
        if forks and number and not step:
            reply = yield [replace(spec, conditions=conditions, prepare_only=True) for conditions in shared]
            can_fork = reply.results[-1].can_fork
        conditions = shared[step % _HASH_SEEDS] if forks and can_fork else Conditions(number)
        result = yield from run(replace(spec, conditions=conditions, progress=f"run {number + 1} of {times}: {test}"))
        attempts.append(result.attempt(test))
        can_fork = result.can_fork
    return attempts
