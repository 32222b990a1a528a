"""What Alibi needs from a test runner that it drives from outside."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.tools.results import Results

LONGEST_FILTER = 30_000
"""A longer filter is left out, and more tests run. Windows and CMake's regular expressions allow little more."""


@dataclass(frozen=True, kw_only=True)
class Task:
    folder: Path
    """For whatever the run has to write."""
    rerun: bool = False
    """Nobody reads the output, and the user's reports are not to be written."""
    tests: Sequence[str] | None = None
    """None: what the command line asks for."""
    units: Sequence[str] = ()
    """The files or packages of `tests`, and those that are to be loaded for their own sake."""
    whole: bool = False
    """Run all that the command line asks for within `units`, which can be other tests than `tests` on the base."""
    alone: bool = False
    """`tests` are the failures themselves, and no replay or part of one."""
    first_order: bool = False
    """If the command shuffles, `tests` are to run in the order given, which is the first run's."""
    python: str | None = None
    """An interpreter to use in place of `Tool.python`."""
    skip: Collection[str] = ()
    """Disabled tests. A runner that cannot leave one out runs it, and its failure is excused."""
    expected: Collection[str] = ()
    """Failures that were excused. Leave them out where that uncovers one of `Results.gates`."""
    timeout: float | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """What `Tool.facts` found."""


@dataclass
class Tool:
    """One start of a runner. A test's name is `unit::rest`, where the unit is its file, package or suite."""

    argv: list[str]
    cwd: Path
    env: dict[str, str]
    root: Path
    """The top of the checkout."""
    seed: int = 0
    """For a runner that would otherwise draw its own, so that a rerun can shuffle as the first run did."""

    failing_status: ClassVar[int] = 1
    """The exit status with which it says that tests failed, and no more. 0: `Results.trouble` alone decides."""
    needs_gate: ClassVar[bool] = True
    is_recognised: ClassVar[bool] = True
    """`alibi rerun` can find it in a command."""
    replays_units: ClassVar[bool] = False
    """A unit is a process of its own, whose tests cannot all be listed without running them."""
    takes_order: ClassVar[bool] = False
    """It follows `Task.first_order`. Another runner's order follows from `seed` and from the tests that it has."""

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        return False

    @property
    def python(self) -> str | None:
        """The project's interpreter, if the runner is a Python program."""
        return None

    def run(self, task: Task) -> Results:
        raise NotImplementedError

    def command(self, tests: Sequence[str]) -> list[str]:
        """What a person types in `cwd` to run these tests."""
        raise NotImplementedError

    def whole_command(self) -> list[str]:
        return [Path(self.argv[0]).name, *self.argv[1:]]

    def is_concurrent(self, tests: Collection[str]) -> bool:
        """Whether a run of these tests may have had a neighbour at work that a replay leaves out."""
        return self.replays_units and len(set(map(unit_of, tests))) > 1

    def listing(self, task: Task) -> list[str] | None:
        """The tests, if it can list them without running them, and skip them."""
        return None

    def facts(self, tests: Sequence[str]) -> dict[str, Any]:
        """What a rerun of these tests must know of the first run, beyond its command line."""
        return {}

    def move_in(self, site: CheckoutPaths) -> None:
        """Make a fresh copy of the checkout stop leading back to the user's."""

    def program(self, task: Task) -> str:
        """The runner itself, which is no build product of the project's wherever it was installed."""
        return self.argv[0]

    def outside(self) -> list[Path]:
        """Folders of build products that it uses, which may lie outside the checkout."""
        return []

    def builds(self, name: str) -> bool:
        """Whether each run builds this file of the repository afresh."""
        return False

    def name_of(self, file: str | Path) -> str:
        return self.near(self.cwd / file, self.root)

    def near(self, path: str | Path, start: Path | None = None) -> str:
        return Path(os.path.relpath(path, start or self.cwd)).as_posix()


def unit_of(test: str) -> str:
    return test.partition("::")[0]


def rest_of(test: str) -> str:
    return test.partition("::")[2]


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
