"""Tells what chance does to a failure's values from what the change does, for a test that fails on both commits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise

from ci_alibi.model.evidence import Attempt, Failure
from ci_alibi.verdict import rule, signature
from ci_alibi.verdict.signature import KnownFailures

MOVED_RUNS = 15
"""Seeds at which a number has moved the same way, which show that the change moved it. Luck does so once in 16,000."""
_IN_STEP = 0.9


def failures_of(attempts: Sequence[Attempt]) -> KnownFailures:
    return KnownFailures(failure for attempt in attempts for failure in attempt.failures)


def pairs(head: Sequence[Attempt], base: Sequence[Attempt]) -> list[tuple[Attempt, Attempt]]:
    """The failed runs of the two commits that were given the same seeds."""
    there = {each.conditions.draw: each for each in base if each.failed and each.conditions.draw}
    return [(each, there[each.conditions.draw]) for each in head if each.failed and each.conditions.draw in there]


def seeds_moved(head: Sequence[Attempt], base: Sequence[Attempt]) -> int:
    """At how many seeds some number differs from the base's, always in one direction, while it follows the seed.

    This finds an error that has doubled, although it varies tenfold from run to run.
    """
    rows = [(_numbers(here), _numbers(there)) for here, there in pairs(head, base)]
    lengths = Counter(len(there) for here, there in rows if len(here) == len(there))
    usual = max(lengths, key=lengths.__getitem__, default=0)
    rows = [(here, there) for here, there in rows if len(here) == len(there) == usual and usual]
    if all(here == there for here, there in rows):
        return 0
    return max(_moved([(here[at], there[at]) for here, there in rows]) for at in range(usual))


def _numbers(attempt: Attempt) -> list[float]:
    return [number for failure in attempt.failures for number in signature.numbers(failure)]


def _moved(values: Sequence[tuple[float, float]]) -> int:
    up, down = sum(here > there for here, there in values), sum(here < there for here, there in values)
    if (up and down) or 2 * (up + down) < len(values):
        return 0
    if len(values) >= rule.ALIKE_RUNS - 1 and all(max(early) < min(late) for early, late in pairwise(values)):
        return 0  # A counter, or a clock.
    steps = [(one[0] - other[0]) * (one[1] - other[1]) for one, other in combinations(values, 2)]
    agree, disagree = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return up + down if agree and agree >= _IN_STEP * (agree + disagree) else 0


def follows_the_seed(head: Sequence[Attempt], base: Sequence[Attempt]) -> bool:
    """Given the same seeds, the two commits have failed with the very same values, time after time."""
    found = pairs(head, base)
    return len(found) >= rule.ALIKE_RUNS - 1 and all(failures_of([there]).cover(here.failures) for here, there in found)


def is_another_draw(attempt: Attempt, base: Sequence[Attempt], *, many: bool, any_size: bool = False) -> bool:
    """Whether it may fail unlike the base only because the base never got its random values.

    With `many` runs behind it, a word that the base has always had may be missing.
    """
    known = failures_of(base)
    draws = {failure.draws for each in base for failure in each.failures}

    def drawn(failure: Failure) -> bool:
        if failure.draws is None:
            return known.vary(failure) and known.could_draw(failure, any_size=any_size and any(draws))
        is_new = any(draws) and bool(failure.draws) and failure.draws not in draws
        return is_new and known.could_draw(failure, any_size=any_size, any_words=many)

    return all(known.cover([failure]) or drawn(failure) for failure in attempt.failures)


def one_offs(attempts: Sequence[Attempt]) -> int:
    """How many failed in a way that the others do not cover. Another run does that about as often."""
    failed = [attempt for attempt in attempts if attempt.failed]
    return sum(
        not failures_of([*failed[:at], *failed[at + 1 :]]).cover(each.failures) for at, each in enumerate(failed)
    )
