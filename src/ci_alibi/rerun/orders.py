"""Runs orders of tests for a search, with the first run's seeds, in the quickest way that still seems to work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ci_alibi.model.result import Side
from ci_alibi.rerun.observation import Observation
from ci_alibi.rerun.slot import Sampler
from ci_alibi.runners.interface import RunPlan

Way = Literal["held", "preloaded", "fresh"]
"""Forks of a pytest that has collected, forks of a parent that has imported the libraries, or no forks."""


class Orders:
    def __init__(self, sampler: Sampler, side: Side, test: str, *, hold_all: bool) -> None:
        self._sampler = sampler
        self._side = side
        self._test = test
        self._pool = sampler.lab.pool
        self.hold_all = hold_all
        """Whether a held process collects every file, or only those of the tests that it is to run."""
        first = sampler.first
        files = [name for name, path in first.files.items() if name in first.loaded and not path.is_dir()]
        self.other_files = [name for name in files if name != test.partition("::")[0]]
        held = self._pool.hold(side, self._request((), [test], "held"))
        self._way: Way = "held" if held else "preloaded"
        if self.other_files or not held:
            self._pool.warm_up(side, self._request((), [test], "preloaded"))

    @property
    def is_held(self) -> bool:
        return self._way == "held"

    def go_slower(self) -> bool:
        """False if no slower way is left. What was loaded before a fork may be the very cause, or may hide it."""
        if not (self.is_held or (self._way == "preloaded" and self._pool.has_parent)):
            return False
        self._way = "preloaded" if self.is_held else "fresh"
        return True

    def run(self, order: Sequence[str], targets: Sequence[str], *, leaks: bool = False) -> Observation:
        return self._observe(replace(self._request(order, targets, self._way), leaks=leaks))

    def run_unforked(self, order: Sequence[str]) -> Observation:
        request = self._request(order, [self._test], "held" if self.is_held else "fresh")
        return self._observe(replace(request, hold="itself" if self.is_held else None))

    def run_with_fewer_files(self, order: Sequence[str]) -> Observation | None:
        """With only the tests' own files loaded, as in a command that reproduces it. None if every run was so."""
        own = {test.partition("::")[0] for test in order}
        if self.is_held and self.hold_all and not own.issuperset(self.other_files):
            return self._observe(self._request(order, [self._test], "preloaded"))
        return None

    def _observe(self, request: RunPlan) -> Observation:
        return self._sampler.lab.observe(self._side, request)

    def _request(self, order: Sequence[str], targets: Sequence[str], way: Way) -> RunPlan:
        request = self._sampler.request(self._side, [*order, *targets], targets, load_all=False, draw=0)
        if way == "held":
            return replace(request, hold="fork", load=None if self.hold_all else request.load)
        return replace(request, preload=self._sampler.fast.preload(self._side, RunPlan()) if way != "fresh" else ())
