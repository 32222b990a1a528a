"""Spends the budget on the runs that the open cases ask for, breadth first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ci_alibi.experiments import seeds
from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.result import Setting, Side
from ci_alibi.rerun.slot import Sampler
from ci_alibi.trees.base import NoBase
from ci_alibi.verdict import signature
from ci_alibi.verdict.assessment import Need
from ci_alibi.verdict.comparison import score

_QUICK_REPLAY_S = 2.0
_SECONDS_TO_LOAD_A_TEST = 0.002
_MOST_BATCHES = 6
_STEPS: tuple[Need, ...] = (("alone", "head"), ("alone", "base"), ("in-order", "head"), ("in-order", "base"))


def open_cases(sampler: Sampler, failures: Mapping[str, Attempt]) -> list[Evidence]:
    lab, first = sampler.lab, sampler.first
    change = lab.workspace.change
    lead_up = sampler.starts
    loading = _SECONDS_TO_LOAD_A_TEST * len(first.collected or ())
    cases = []
    for test, attempt in failures.items():
        quick = loading + lead_up.get(test, 0.0) <= max(_QUICK_REPLAY_S, first.seconds.get(test, 0.0) / 10)
        case = Evidence(
            test=test, first=replace(attempt, recovered=first.final.get(test) == "passed"), quick_replay=quick
        )
        case.in_order.least += first.parallel  # One replay of its process, and one beside the others.
        if isinstance(change, NoBase):
            case.no_base = str(change)
        elif lab.base_lacks(test):
            case.alone.base.append(Attempt("absent"))
            case.in_order.base.append(Attempt("absent"))
        cases.append(case)
    return cases


def investigate(
    sampler: Sampler, cases: Sequence[Evidence], ask: Callable[[Evidence], Sequence[Need]], *, may_fork: bool = True
) -> None:
    """Add reruns to the cases until `ask` wants no more or the budget ends."""
    venue = sampler.lab.venue
    waiting, runs = list(cases), 0
    while venue.budget.left > 0:
        for case in waiting:
            case.seconds_left = venue.budget.left / min(len(waiting), _MOST_BATCHES)
        needs = {case.test: wanted for case in waiting if (wanted := ask(case))}
        waiting = [case for case in waiting if case.test in needs]
        if not waiting:
            return
        for setting, side in _STEPS:
            batches = list(
                _batches(sampler, setting, [case for case in waiting if (setting, side) in needs[case.test]])
            )
            for batch in batches:
                if venue.budget.left > 0:
                    venue.progress(
                        f"{len(cases) - len(waiting)} of {len(cases)} failures settled after {runs} reruns; "
                        f"now {batch[0].test} {setting.replace('-', ' ')} on the {side}"
                    )
                    _sample(sampler, setting, side, batch, may_fork=may_fork, among=len(batches))
                    runs += 1


def _sample(
    sampler: Sampler, setting: Setting, side: Side, batch: Sequence[Evidence], *, may_fork: bool, among: int
) -> None:
    """A parent pays only if it forks twice: for the same draw of several batches, or for a block of draws."""
    draw = len(batch[0].trial(setting).on(side))
    in_block = may_fork and all(seeds.may_share(case.trial(setting), side) for case in batch)
    draw = seeds.block_start(draw) if in_block else draw
    tests, run = [case.test for case in batch], sampler.alone if setting == "alone" else sampler.in_order
    if setting == "in-order" and _may_collide(sampler, batch[0]):
        attempts, seconds = sampler.together(side, tests, len(batch[0].in_order.on(side)))
    else:
        attempts, seconds = run(side, tests, draw, fork=in_block or (may_fork and among > 1))
    cut_off = sampler.lab.venue.budget.left <= 0
    for case in batch:
        if not (cut_off and attempts[case.test].outcome == "invalid"):
            case.trial(setting).on(side).append(attempts[case.test])
        case.trial(setting).seconds += seconds


def _batches(sampler: Sampler, setting: Setting, cases: Sequence[Evidence]) -> Iterator[list[Evidence]]:
    groups: dict[object, list[Evidence]] = defaultdict(list)
    for case in cases:
        if setting == "alone":
            groups[_batch_key(case, len(cases))].append(case)
        else:
            groups["together" if _may_collide(sampler, case) else sampler.process(case.test)].append(case)
    found = list(groups.values())
    if setting == "in-order" or len(found) <= _MOST_BATCHES:
        yield from found
        return
    # Neighbours share a file, and loading files is most of a run. Nothing is cleared on these runs without a replay.
    size = -(-len(found) // _MOST_BATCHES)
    for start in range(0, len(found), size):
        yield [case for group in found[start : start + size] for case in group]


def collides(sampler: Sampler, case: Evidence) -> bool:
    """It has failed only in parallel runs. A concurrent runner's replays are parallel too."""
    alone, in_order = score(case.alone.head), score(case.in_order.head)
    parallel = _may_collide(sampler, case) or (sampler.first.concurrent and alone.passed)
    return bool(parallel and in_order.failed and not alone.failed)


def _may_collide(sampler: Sampler, case: Evidence) -> bool:
    """A replay of its own process passed, so the cause may be a test that ran at the same time in another."""
    return sampler.first.parallel and any(attempt.passed for attempt in case.in_order.head[:1])


def _batch_key(case: Evidence, among: int) -> str:
    few = among <= _MOST_BATCHES or not case.first.failures
    return case.test if few else signature.cause(case.test, case.first.failures[0])
