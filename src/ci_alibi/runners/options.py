"""Reads a runner's command line, and writes its filters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

LONGEST_FILTER = 30_000
"""A longer filter is left out, and more tests run. Windows and CMake's regular expressions allow little more."""


def literal(text: str) -> str:
    """A regular expression for exactly this text, which JavaScript, Go and CMake all read alike."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text).replace("\n", r"\n")


def any_of(patterns: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(patterns))


@dataclass(frozen=True)
class Options:
    """A command line's options, each with its value, apart from its other words."""

    given: list[list[str]]
    others: list[str]

    @classmethod
    def parse(cls, words: Sequence[str], with_value: str) -> Options:
        """`with_value` matches the options whose value can be the next word."""
        found, rest = cls([], []), iter(words)
        for word in rest:
            if not word.startswith("-"):
                found.others.append(word)
            elif re.fullmatch(with_value, word):
                found.given.append([word, next(rest, "")])
            else:
                found.given.append([word])
        return found

    def values(self, names: str) -> list[str]:
        return [each[1] if each[1:] else each[0].partition("=")[2] for each in self.given if _is(each, names)]

    def only(self, names: str) -> list[str]:
        return [word for each in self.given if _is(each, names) for word in each]

    def without(self, names: str) -> list[str]:
        return [word for each in self.given if not _is(each, names) for word in each]


def _is(option: list[str], names: str) -> bool:
    return bool(re.fullmatch(names, option[0].partition("=")[0]))
