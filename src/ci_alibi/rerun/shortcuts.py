"""Lets a fork stand in for a fresh process, and bytecode for its source, once they have agreed on the test."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from ci_alibi.model.evidence import Attempt
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side
from ci_alibi.rerun.launcher import Lab
from ci_alibi.rerun.observation import Observation
from ci_alibi.runners.interface import RunPlan

_MOST_DISAGREEMENTS = 2


class FastPath:
    """A parent imports only what a fresh run of the same files did, so no test finds a module that it would not."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._imports: dict[Hashable, tuple[str, ...]] = {}
        self._fresh: dict[Hashable, set[Hashable]] = defaultdict(set)
        """For each test in each setting, the outcomes that fresh processes gave."""
        self._agreed: set[Hashable] = set()
        self._disagreements: Counter[Hashable] = Counter()
        self._passed_cold: dict[Hashable, bool] = {}
        """For each that has had a run without bytecode, whether one passed."""
        self._needs_cold: set[Hashable] = set()
        """Those that have passed only with bytecode."""

    def preload(self, side: Side, request: RunPlan) -> tuple[str, ...]:
        return self._imports.get(self._files(side, request), ())

    def observe(self, side: Side, request: RunPlan, targets: Sequence[str], *, fork: bool) -> Observation:
        """A pass on cached bytecode counts only after one without it."""
        keys = {test: (side, request.load is None, test) for test in targets}
        unproven = {test: key for test, key in keys.items() if not self._passed_cold.get(key)}
        runner = self._lab.runner
        compiles = self._lab.workspace.after_a_run and runner.python and not runner.env.get("PYTHONDONTWRITEBYTECODE")
        if compiles and all(key in self._passed_cold and key not in self._needs_cold for key in unproven.values()):
            seen = self._observe(side, request, keys, fork=fork)
            if not (passed := [key for test, key in unproven.items() if seen.attempt(test).passed]):
                return seen
            self._needs_cold.update(passed)
        cold = bool(compiles and unproven)
        seen = self._observe(side, replace(request, cold=cold), keys, fork=fork and not cold)
        self._passed_cold |= {key: seen.attempt(test).passed for test, key in unproven.items()}
        return seen

    def _observe(self, side: Side, request: RunPlan, keys: Mapping[str, Hashable], *, fork: bool) -> Observation:
        tried = all(key in self._fresh and self._disagreements[key] < _MOST_DISAGREEMENTS for key in keys.values())
        seen = self._lab.observe(side, replace(request, preload=self.preload(side, request) if fork and tried else ()))
        if seen.forked:
            doubtful = [
                key
                for test, key in keys.items()
                if key not in self._agreed and _outcome(seen.attempt(test)) not in self._fresh[key]
            ]
            self._agreed.update(set(keys.values()) - set(doubtful))
            self._disagreements.update(doubtful)
            if not doubtful or seen.status is None:
                return seen
            seen = self._lab.observe(side, request)
        for test, key in keys.items():
            self._fresh[key].add(_outcome(seen.attempt(test)))
        self.learn(side, request, seen.recording)
        return seen

    def learn(self, side: Side, request: RunPlan, recording: Recording) -> None:
        if imports := tuple(name for name in recording.imports if name.partition(".")[0] not in self._packages):
            self._imports.setdefault(self._files(side, request), imports)

    def _files(self, side: Side, request: RunPlan) -> Hashable:
        return side, self._lab.files(request)

    @cached_property
    def _packages(self) -> set[str]:
        """The project's own, of which an installed copy looks like a dependency."""
        folders = {
            PurePosixPath(name).parent for name in self._lab.workspace.inventory.tracked if "__init__.py" in name
        }
        return {folder.name for folder in folders if folder.parent not in folders and len(folder.parts) <= 2}


def _outcome(attempt: Attempt) -> Hashable:
    return attempt.outcome, tuple((failure.exception, failure.place) for failure in attempt.failures)
