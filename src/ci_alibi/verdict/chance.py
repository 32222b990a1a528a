"""Tells what chance does to a failure's values from what the change does, for a test that fails on both commits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, pairwise

from ci_alibi.model.evidence import Attempt, Evidence, Failure
from ci_alibi.verdict import rule, signature
from ci_alibi.verdict.signature import KnownFailures, Lack

MOVED_RUNS = 15
"""Seeds at which a number has moved the same way, which show that the change moved it. Luck does so once in 16,000."""
_IN_STEP = 0.9


def ways(attempts: Sequence[Attempt]) -> list[tuple[Failure, ...]]:
    """Those in which they failed. Hashing a failure is slow, so one that is equal to another may come twice."""
    return list({id(each.failures): each.failures for each in attempts if each.failures}.values())


def failures_of(attempts: Sequence[Attempt]) -> KnownFailures:
    return KnownFailures(failure for failures in ways(attempts) for failure in failures)


def pairs(head: Sequence[Attempt], base: Sequence[Attempt]) -> list[tuple[Attempt, Attempt]]:
    """The failed runs of the two commits that were given the same seeds."""
    there = {each.conditions.draw: each for each in base if each.conditions.draw and each.failed}
    if not there:
        return []
    return [(each, there[each.conditions.draw]) for each in head if each.failed and each.conditions.draw in there]


def seeds_moved(head: Sequence[Attempt], base: Sequence[Attempt]) -> int:
    """At how many seeds some number follows the base's, but is always larger, always smaller, or its mirror image.

    This finds an error that has doubled, although it varies tenfold from run to run.
    """
    rows = [(_numbers(here), _numbers(there)) for here, there in pairs(head, base)]
    lengths = Counter(len(there) for here, there in rows if len(here) == len(there))
    usual = max(lengths, key=lengths.__getitem__, default=0)
    rows = [(here, there) for here, there in rows if len(here) == len(there) == usual and usual]
    if all(here == there for here, there in rows):
        return 0
    columns = [[(here[at], there[at]) for here, there in rows] for at in range(usual)]
    sizes = [[(abs(here), abs(there)) for here, there in column] for column in columns]
    return max(map(_moved, columns + sizes))


def _numbers(attempt: Attempt) -> list[float]:
    return [number for failure in attempt.failures for number in signature.numbers(failure)]


def _moved(values: Sequence[tuple[float, float]]) -> int:
    up, down = sum(here > there for here, there in values), sum(here < there for here, there in values)
    if 2 * (up + down) < len(values):
        return 0
    if len(values) >= rule.ALIKE_RUNS - 1 and all(max(early) < min(late) for early, late in pairwise(values)):
        return 0  # A counter, or a clock.
    steps = [(one[0] - other[0]) * (one[1] - other[1]) for one, other in combinations(values, 2)]
    agree, disagree = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    in_step = max(disagree, 0 if up and down else agree)
    return up + down if in_step and in_step >= _IN_STEP * (agree + disagree) else 0


def follows_the_seed(head: Sequence[Attempt], base: Sequence[Attempt]) -> bool:
    """Given the same seeds, the two commits have failed with the very same values, time after time."""
    found = pairs(head, base)
    return len(found) >= rule.ALIKE_RUNS - 1 and all(failures_of([there]).cover(here.failures) for here, there in found)


def draws_of(attempts: Sequence[Attempt]) -> set[str]:
    """Empty if the test is not known to draw random values."""
    return {failure.draws for each in attempts for failure in each.failures if failure.draws}


def is_another_draw(attempt: Attempt, base: Sequence[Attempt], *, many: bool, any_size: bool = False) -> bool:
    """Whether it may fail unlike the base only because the base never got its random values.

    With `many` runs behind it, a word that the base has always had may be missing.
    """
    known, draws = failures_of(base), draws_of(base)

    def drawn(failure: Failure) -> bool:
        if failure.draws is None:
            may_lack: Lack = "numbers" if many and draws else None
            return known.vary(failure) and known.could_draw(failure, may_lack, any_size=any_size and bool(draws))
        is_new = bool(draws and failure.draws) and failure.draws not in draws
        return is_new and known.could_draw(failure, "words" if many else None, any_size=any_size)

    return all(known.cover([failure]) or drawn(failure) for failure in attempt.failures)


def may_be_among(attempt: Attempt, others: Sequence[Attempt]) -> bool:
    """Whether it fails as the others do, as far as they show. A few random values show little of their spread."""
    known = failures_of(others)
    few = sum(each.failed for each in others) < rule.CLEARING_RUNS // 2
    if few and known.resemble(attempt.failures) and all(map(known.vary, attempt.failures)):
        return True
    return is_another_draw(attempt, others, many=True)


def replays_fail_alike(evidence: Evidence) -> bool:
    """Whether the base fails in order as the first run did, given that it does so alone."""
    replays, first = evidence.in_order.base, evidence.first.failures
    if failures_of(replays).cover(first):
        return True
    alone = evidence.alone.base
    varies = failures_of(replays).resemble(first) and all(map(failures_of(alone).vary, first))
    return varies and all(is_another_draw(each, alone, many=True) for each in replays)


def one_offs(attempts: Sequence[Attempt]) -> int:
    """How many failed in a way that the others do not cover. Another run does that about as often."""
    return _one_offs(tuple(attempt.failures for attempt in attempts if attempt.failed))


@lru_cache(maxsize=16)
def _one_offs(failed: tuple[tuple[Failure, ...], ...]) -> int:
    seen = Counter(failed)
    return sum(
        not KnownFailures(each for other in seen if other != failures for each in other).cover(failures)
        for failures, times in seen.items()
        if times == 1
    )
