"""Decides which seeds reruns share.

Forks of one server share a hash seed and a memory layout. A failure that depends on either is the same in all such
forks, which would count one sample many times.
"""

from __future__ import annotations

from ci_alibi.model.evidence import Attempt, Reruns
from ci_alibi.model.result import Side
from ci_alibi.verdict.chance import ways
from ci_alibi.verdict.rule import CLEARING_RUNS
from ci_alibi.verdict.signature import KnownFailures

_BLOCK = 5


def needs_same_draws(first: Attempt, reruns: Reruns) -> bool:
    """Whether to seed the tests' generators: only once both commits fail at one spot, and with values that differ.

    A test may draw a name that has to be unique, which the base then finds taken. That ends the seeding.
    """
    if not (there := ways(reruns.base)):
        return False
    here = ways([first, *reruns.head])
    ours = KnownFailures(failure for failures in here for failure in failures)
    alike = list(filter(ours.resemble, there))
    if not alike or any(each.conditions.draw and each.failures not in alike for each in reruns.base if each.failures):
        return False
    one = KnownFailures(alike[0])
    return any(not one.cover(each) and one.resemble(each) for each in [*alike, *here])


def block_start(seed: int) -> int:
    return seed - (seed - CLEARING_RUNS) % _BLOCK


def may_share(reruns: Reruns, side: Side) -> bool:
    """Never among the runs that can clear a test, nor once a block has failed as one and none was mixed."""
    if len(reruns.on(side)) < CLEARING_RUNS:
        return False
    blocks = [
        [attempt.failed for attempt in attempts[start : start + _BLOCK]]
        for attempts in (reruns.head, reruns.base)
        for start in range(CLEARING_RUNS, len(attempts) - _BLOCK + 1, _BLOCK)
    ]
    telling = next((block for block in blocks if any(block)), [False])
    return not all(telling)
