"""Decides when several reruns of a test may share a hash seed and a memory layout, as forks of one server do.

A failure that depends on either is the same in all such forks, which would count one sample many times.
"""

from __future__ import annotations

from ci_alibi.model.evidence import Reruns
from ci_alibi.model.result import Side
from ci_alibi.verdict.rule import CLEARING_RUNS

_BLOCK = 5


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
