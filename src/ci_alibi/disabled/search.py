"""Finds names by their start, or by a pattern with `*`, without visiting each name."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

Ending = Callable[[str], bool]
"""Whether the text that is left over after a match is acceptable."""

_FEW = 500


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)

    def __contains__(self, name: str) -> bool:
        at = bisect_left(self._names, name)
        return self._names[at : at + 1] == [name]

    def find(self, pattern: str, ending: Ending, *, wildcards: bool) -> Iterator[str]:
        """The names that start with `pattern` and go on as `ending` allows."""
        for pieces in _spellings(pattern) if wildcards else [[pattern]]:
            low = bisect_left(self._names, pieces[0])
            high = bisect_left(self._names, pieces[0] + "\U0010ffff", low)
            rarest = max(pieces[1:], key=len, default="")
            candidates = self._holding(rarest, low, high) if rarest and high - low > _FEW else self._names[low:high]
            yield from (name for name in candidates if fits(name, pieces, ending))

    def _holding(self, piece: str, low: int, high: int) -> Iterator[str]:
        text, starts = self._joined
        while low < high and (at := text.find(piece, starts[low], starts[high])) >= 0:
            low = bisect_right(starts, at)
            yield self._names[low - 1]

    @cached_property
    def _joined(self) -> tuple[str, list[int]]:
        return "".join(self._names), [0, *accumulate(map(len, self._names))]


def fits(name: str, pieces: list[str], ending: Ending) -> bool:
    """`pieces` are a pattern's text between its stars."""
    if not name.startswith(pieces[0]):
        return False
    at = len(pieces[0])
    if len(pieces) == 1:
        return ending(name[at:])
    for piece in pieces[1:-1]:
        if (at := name.find(piece, at)) < 0:
            return False
        at += len(piece)
    last = pieces[-1]
    if not last:
        return ending("")
    while (at := name.find(last, at)) >= 0:
        if ending(name[at + len(last) :]):
            return True
        at += 1
    return False


def _spellings(pattern: str) -> list[list[str]]:
    return [spelling.split("*") for spelling in without_double_stars(pattern)]


def without_double_stars(pattern: str) -> list[str]:
    """`**/` also stands for no folder at all."""
    before, stars, after = pattern.partition("**/")
    if not stars:
        return [pattern]
    return [before + middle + rest for rest in without_double_stars(after) for middle in ("", "*/")]
