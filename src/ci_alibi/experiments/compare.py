"""Reruns tests on both commits, breadth first, until the verdict has the runs that it needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ci_alibi.experiments import seeds
from ci_alibi.experiments.protocol import Experiment, time_left
from ci_alibi.model.evidence import Conditions, Evidence, Reruns
from ci_alibi.model.recording import Recording, RunOrder
from ci_alibi.model.result import Setting
from ci_alibi.model.run import BASE, HEAD, Alone, Context, ParallelReplay, Replay, RunResult, RunSpec, Start, Tree
from ci_alibi.verdict import signature
from ci_alibi.verdict.assessment import Need
from ci_alibi.verdict.comparison import score

_QUICK_REPLAY_S = 2.0
_SECONDS_TO_LOAD_A_TEST = 0.002
_MOST_BATCHES = 6
_STEPS: tuple[Need, ...] = (("alone", "head"), ("alone", "base"), ("in-order", "head"), ("in-order", "base"))


def first_evidence(first: Recording, tests: Sequence[str]) -> list[Evidence]:
    """What the first run shows of its failed tests."""
    starts = RunOrder(first).starts
    loading = _SECONDS_TO_LOAD_A_TEST * len(first.collected or ())
    return [
        Evidence(
            test=test,
            first=replace(first.attempts[test], recovered=first.final.get(test) == "passed"),
            quick_replay=loading + starts.get(test, 0.0) <= max(_QUICK_REPLAY_S, first.seconds.get(test, 0.0) / 10),
            in_order=Reruns(least=2 if first.parallel else 1),  # One replay of its process, and one beside the others.
        )
        for test in tests
    ]


def compare(
    first: Recording,
    tests: Sequence[Evidence],
    needs: Callable[[Evidence], Sequence[Need]],
    *,
    may_fork: bool = True,
    base: Tree = BASE,
) -> Experiment[list[Evidence]]:
    """The evidence, with reruns added until `needs` wants no more or the budget ends. `base` is that side's tree."""
    known = {evidence.test: evidence for evidence in tests}
    waiting, order, runs = list(known), RunOrder(first), 0
    while waiting and (left := (yield from time_left())) > 0:
        share = left / min(len(waiting), _MOST_BATCHES)
        known |= {test: replace(known[test], seconds_left=share) for test in waiting}
        wanted = {test: steps for test in waiting if (steps := needs(known[test]))}
        waiting = list(wanted)
        draws = {  # New in each round, and the same for its head and its base.
            (setting, test): 1 + 4 * runs + 2 * (base != BASE) + (setting == "alone")
            for test in waiting
            for setting in {setting for setting, _ in wanted[test]}
            if seeds.needs_same_draws(known[test].first, known[test].reruns(setting))
        }
        for setting, side in _STEPS:
            tree = HEAD if side == "head" else base
            due = [known[test] for test in waiting if (setting, side) in wanted[test]]
            batches = batches_alone(due) if setting == "alone" else _batches_in_order(first, order, due)
            specs = [
                replace(
                    _spec(first, setting, tree, batch, draws, may_fork=may_fork, among=len(batches)),
                    progress=f"{len(known) - len(waiting)} of {len(known)} failures settled after {number} reruns; "
                    f"now {batch[0].test} {setting.replace('-', ' ')} on the {side}",
                )
                for number, batch in enumerate(batches, runs)
            ]
            runs += len(specs)
            if specs:
                for spec, result in zip(specs, (yield specs).results, strict=True):
                    known |= {test: with_run(known[test], setting, result) for test in spec.tests}
    return [replace(each, fails_only_in_parallel=_fails_only_in_parallel(first, each)) for each in known.values()]


def with_run(evidence: Evidence, setting: Setting, result: RunResult) -> Evidence:
    """A run that the budget cut off did not go wrong, so it is not held against the test."""
    attempt = result.attempt(evidence.test)
    cut_off = result.out_of_time and attempt.outcome == "invalid"
    return evidence.adding(setting, result.tree.side, [] if cut_off else [attempt], result.seconds)


def _spec(
    first: Recording,
    setting: Setting,
    tree: Tree,
    batch: Sequence[Evidence],
    draws: Mapping[tuple[Setting, str], int],
    *,
    may_fork: bool,
    among: int,
) -> RunSpec:
    """A fork server pays only if it forks twice: for the same seed of several batches, or for a block of runs."""
    side = tree.side
    seed = len(batch[0].reruns(setting).on(side))
    draw = next((draws[setting, each.test] for each in batch if (setting, each.test) in draws), 0)
    context: Context = Alone() if setting == "alone" else Replay()
    if setting == "in-order" and _may_collide(first, batch[0]):
        context, may_fork = ParallelReplay(), False
    in_block = may_fork and all(seeds.may_share(evidence.reruns(setting), side) for evidence in batch)
    return RunSpec(
        tree=tree,
        context=context,
        tests=tuple(evidence.test for evidence in batch),
        conditions=Conditions(seeds.block_start(seed) if in_block else seed, draw),
        start=Start.FORK_AFTER_IMPORTS if in_block or (may_fork and among > 1) else Start.FRESH,
    )


def batches_alone(due: Sequence[Evidence]) -> list[list[Evidence]]:
    """A few tests get a process each. More share one by cause, and then by position."""
    groups: dict[str, list[Evidence]] = defaultdict(list)
    for evidence in due:
        own = len(due) <= _MOST_BATCHES or not evidence.first.failures
        groups[evidence.test if own else signature.cause(evidence.test, evidence.first.failures[0])].append(evidence)
    found = list(groups.values())
    if len(found) <= _MOST_BATCHES:
        return found
    # Neighbours share a file, and loading files is most of a run. Nothing is cleared on these runs without a replay.
    size = -(-len(found) // _MOST_BATCHES)
    return [[each for group in found[start : start + size] for each in group] for start in range(0, len(found), size)]


def _batches_in_order(first: Recording, order: RunOrder, due: Sequence[Evidence]) -> list[list[Evidence]]:
    """One replay serves all the failures of a process."""
    groups: dict[int | None, list[Evidence]] = defaultdict(list)
    for evidence in due:
        groups[None if _may_collide(first, evidence) else order.process(evidence.test)].append(evidence)
    return list(groups.values())


def _may_collide(first: Recording, evidence: Evidence) -> bool:
    """A replay of its own process passed, so the cause may be a test that ran at the same time in another."""
    return first.parallel and any(attempt.passed for attempt in evidence.in_order.head[:1])


def _fails_only_in_parallel(first: Recording, evidence: Evidence) -> bool:
    """A concurrent runner's replays are parallel too."""
    if not first.parallel:
        return False
    alone, in_order = score(evidence.alone.head), score(evidence.in_order.head)
    parallel = _may_collide(first, evidence) or (first.concurrent and alone.passed)
    return bool(parallel and in_order.failed and not alone.failed)
