"""Performs the runs that experiments ask for. Only this keeps the budget. Others are told what is left of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, TypeVar

from ci_alibi.experiments.protocol import Experiment, Reply
from ci_alibi.model.run import RunResult, RunSpec
from ci_alibi.system.process import Deadline

T = TypeVar("T")

DEFAULT_S = 600
STRETCHED_S = 1800
BUDGET_ENDED = "The budget ended."


class Slot(Protocol):
    """A place that performs one run at a time."""

    def run(self, spec: RunSpec, deadline: Deadline) -> RunResult: ...


class Scheduler:
    """The default budget is ten minutes, or thirty for what a verdict needs, plus the first run and the controls.

    A `budget` that the user gave does not stretch.
    """

    def __init__(
        self, budget: float | None, progress: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._budget = budget
        self._progress = progress
        self._clock = clock
        self._start = clock()
        self._spent = self._controls = 0.0
        self._since: float | None = None

    def perform(self, experiment: Experiment[T], slot: Slot) -> T:
        """The experiment's answer. A run for which no time is left is not started, and shows nothing."""
        with self.spending():
            try:
                specs = next(experiment)
                while True:
                    results = [self.run(spec, slot) for spec in specs]
                    specs = experiment.send(Reply(results, self.seconds_left, self._left(DEFAULT_S)))
            except StopIteration as end:
                answer: T = end.value
                return answer

    def run(self, spec: RunSpec, slot: Slot) -> RunResult:
        with self.spending():
            if self.seconds_left <= 0:
                return RunResult(tree=spec.tree, trouble=BUDGET_ENDED, out_of_time=True)
            if spec.progress:
                self._progress(spec.progress)
            result = slot.run(spec, self.deadline)
            self._controls += result.seconds if spec.conditions.control else 0
            return replace(result, conditions=spec.conditions, out_of_time=self.seconds_left <= 0)

    @contextmanager
    def spending(self) -> Iterator[None]:
        """The time inside counts against the budget. Time outside counts as the first run's."""
        if self._since is not None:
            yield
            return
        self._since = self._clock()
        try:
            yield
        finally:
            self._spent, self._since = self._spent_so_far(), None

    def count_first_run(self, seconds: float) -> None:
        """For a first run that ended before Alibi started."""
        self._start -= seconds

    @property
    def seconds_left(self) -> float:
        return self._left(STRETCHED_S)

    @property
    def deadline(self) -> Deadline:
        return Deadline(self._clock() + self.seconds_left, self._clock)

    @property
    def patience(self) -> float:
        """How long a step of the user's own may do nothing, before it counts as hung."""
        return DEFAULT_S if self._budget is None else self._budget

    def _left(self, default: float) -> float:
        spent = self._spent_so_far()
        first_run = self._clock() - self._start - spent
        return (default + first_run + self._controls if self._budget is None else self._budget) - spent

    def _spent_so_far(self) -> float:
        return self._spent + (0.0 if self._since is None else self._clock() - self._since)
