"""Shrinks a list of tests to those that are needed for an effect on a later one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

Trial = Callable[[Sequence[str]], bool]


def shrink(tests: Sequence[str], hunches: Sequence[Sequence[str]], has_effect: Trial) -> list[str]:
    """`tests` have the effect, and so does the answer, which keeps their order. `hunches` are subsets to try first."""
    place = {test: index for index, test in enumerate(tests)}

    def tried(subset: Sequence[str]) -> bool:
        return has_effect(sorted(subset, key=place.__getitem__))

    start = next((hunch for hunch in hunches if 0 < len(hunch) < len(tests) and tried(hunch)), tests)
    return sorted(_needed([], _narrowed(list(start), tried), tried), key=place.__getitem__)


def _narrowed(tests: list[str], has_effect: Trial) -> list[str]:
    """Most often one test is enough. Then it is in the early half if not in the late one, which saves a trial."""
    sure = likely = tests
    while len(likely) > 1:
        early, late = likely[: len(likely) // 2], likely[len(likely) // 2 :]
        sure, likely = (late, late) if has_effect(late) else (sure, early)
    return likely if likely is sure or has_effect(likely) else sure


def _needed(given: list[str], rest: list[str], has_effect: Trial) -> list[str]:
    if len(rest) <= 1:
        return rest
    early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    for half in (late, early):
        if has_effect(given + half):
            return _needed(given, half, has_effect)
    found = _needed(given + early, late, has_effect)  # Each half holds some of them.
    return _needed(given + found, early, has_effect) + found
