"""Follows a test whose title holds a random word, under a runner that cannot list its tests."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from ci_alibi.model.recording import Recording
from ci_alibi.model.run import HEAD, Tree
from ci_alibi.rerun.renaming import renamed
from ci_alibi.runners.driven import unit_of
from ci_alibi.runners.interface import RunPlan

_PIECE = re.compile(r"[^\s:/]+|.", re.DOTALL)


class RandomTitles:
    """Such a test runs with its whole unit, and is known there by the rest of its title and by its place."""

    def __init__(self, first: Recording) -> None:
        self._first = first
        self._steady: dict[tuple[Tree, str], set[str]] = {}
        """By unit, titles that an earlier run had. One that comes again is not random."""
        self._patterns: dict[str, list[str]] = {}
        """Each with the first run's tests that it stands for, in order."""

    @property
    def random_ids(self) -> set[str]:
        return {test for tests in self._patterns.values() for test in tests}

    def plan(self, plan: RunPlan) -> RunPlan:
        units = sorted(map(unit_of, self.random_ids.intersection(plan.load or ())))
        return replace(plan, load=[*(plan.load or ()), *units]) if units else plan

    def recording(self, tree: Tree, recording: Recording) -> Recording:
        names: dict[str, str] = {}
        for pattern, tests in self._patterns.items():
            steady = self._steady.get((HEAD if tree.side == "head" else tree, unit_of(tests[0])), recording.attempts)
            found = [name for name in recording.attempts if name not in steady and re.fullmatch(pattern, name)]
            if len(found) == len(tests):
                names.update(zip(found, tests, strict=True))
        if not names:
            return recording
        recording = renamed(recording, lambda name: names.get(name, name))
        return replace(recording, missing=[test for test in recording.missing if test not in recording.attempts])

    def learn(self, missing: Sequence[str], run_unit: Callable[[str], Recording]) -> bool:
        """Whether a test that a run of the head missed can be found now. Two more runs have to differ in its title."""
        known = len(self._patterns)
        units = {unit_of(test) for test in missing if test in self._first.attempts}
        for unit in [unit for unit in units if (HEAD, unit) not in self._steady]:
            runs = [self._first, run_unit(unit), run_unit(unit)]
            titles = [[test for test in run.collected or () if unit_of(test) == unit] for run in runs]
            self._steady[HEAD, unit] = steady = set(titles[1]) & set(titles[2])
            lost = [[test for test in each if test not in steady] for each in titles]
            if len(set(map(len, lost))) == 1 and (len(lost[0]) == 1 or _same_order(titles, steady)):
                for spellings in zip(*lost, strict=True):
                    self._patterns.setdefault(_pattern(spellings), []).append(spellings[0])
        return len(self._patterns) > known

    def learn_steady(self, tree: Tree, recording: Recording) -> bool:
        """Whether this was that tree's first run of a title like a random one. Only another can show that it is one."""
        alike = {name for pattern in self._patterns for name in recording.attempts if re.fullmatch(pattern, name)}
        units = {unit_of(name) for name in alike if (tree, unit_of(name)) not in self._steady}
        self._steady |= {(tree, unit): set(recording.attempts) for unit in units}
        return bool(units)


def _same_order(runs: Sequence[Sequence[str]], steady: set[str]) -> bool:
    return len({tuple(test if test in steady else "" for test in run) for run in runs}) == 1


def _pattern(spellings: Sequence[str]) -> str:
    """What they begin and end with, in whole words."""
    words = [_PIECE.findall(each) for each in spellings]
    start = _shared_start(words)
    end = _shared_start([each[len(start) :][::-1] for each in words])[::-1]
    return f"{re.escape(''.join(start))}(?s:.+){re.escape(''.join(end))}"


def _shared_start(lists: Sequence[Sequence[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))]
