"""Finds the earlier tests, or the files, that decide a test's outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ci_alibi.experiments import leaks
from ci_alibi.experiments.shrink import Clue, shrink
from ci_alibi.model.evidence import Attempt
from ci_alibi.model.result import Side
from ci_alibi.rerun.observation import Observation
from ci_alibi.rerun.orders import Orders
from ci_alibi.rerun.slot import Sampler
from ci_alibi.verdict.gpu import spoils_process

Effect = Callable[[Attempt], bool]
CONFIRMATIONS = 3
_SLOW_REPLAY_S = 5
_MOST_LEAKS = 5
_UNSTEADY = "Its outcome varies even in one and the same order, so no test is named."


@dataclass(frozen=True, kw_only=True)
class Answer:
    culprits: tuple[str, ...] = ()
    """Only if confirmed. A file among them has its effect by being imported."""
    leaked: tuple[str, ...] = ()
    smallest: tuple[str, ...] = ()
    """The shortest order that had the effect."""
    remark: str = ""
    trouble: str = ""
    """Why there are no culprits."""

    @property
    def unsteady(self) -> bool:
        return self.trouble == _UNSTEADY


class _OutOfTime(Exception):
    pass


class Search:
    """Most runs are forks. An answer has to hold in a process that is no fork."""

    def __init__(self, sampler: Sampler, side: Side, test: str, before: Sequence[str], reserve: float = 0) -> None:
        """It stops when only `reserve` seconds of the budget are left."""
        self._venue = sampler.lab.venue
        self._test = test
        self._reserve = reserve
        self._file = test.partition("::")[0]
        self._before = list(before)
        self._neighbours = [test for test in before if test.startswith(f"{self._file}::")]
        self._seconds = sampler.first.seconds
        seconds = sum(self._seconds.get(test, 0) for test in before)
        self._neighbours_first = bool(self._neighbours) and seconds > _SLOW_REPLAY_S
        self.orders = Orders(sampler, side, test, hold_all=not self._neighbours_first)
        self._replay: Observation | None = None
        self._smallest: Sequence[str] = ()
        self.alone: list[Attempt] = []
        """The runs that it has made of the test with none before it."""

    def go_slower(self) -> bool:
        """Start over, if there is a slower way."""
        if slower := self.orders.go_slower():
            self._replay, self.alone = None, []
        return slower

    def run_alone(self, *, unforked: bool = False) -> Attempt:
        seen = self.orders.run_unforked(()) if unforked else self.orders.run((), [self._test])
        self.alone.append(seen.attempt(self._test))
        return self.alone[-1]

    def replay(self) -> Observation:
        """Everything, with what each test leaves changed."""
        self.orders.hold_all, everything = True, [*self.orders.other_files, *self._before]
        self._replay = self._replay or self.orders.run(everything, [self._test], leaks=True)
        return self._replay

    def find(self, effect: Effect, *, go_slower: bool = True) -> Answer:
        try:
            answer = self._find(effect)
            while not answer.culprits and go_slower and self.go_slower():
                answer = self._find(effect)
        except _OutOfTime:
            answer = Answer(trouble="The budget ended during the search for the tests that decide it.")
        return answer if answer.culprits else replace(answer, smallest=tuple(self._smallest))

    def _find(self, effect: Effect) -> Answer:
        def has_effect(order: Sequence[str]) -> bool:
            return self._shows(effect, order, self._in_time().orders.run(order, [self._test]))

        if effect(self.alone[0] if self.alone else self._in_time().run_alone()):
            return Answer(trouble=_UNSTEADY)
        files = [] if self.orders.is_held else self.orders.other_files  # A held process has loaded them all.
        if self._neighbours_first and not self._replay and has_effect(self._neighbours):
            found = shrink(self._neighbours, has_effect, [], self._seconds)
        elif self.orders.is_held and not self.orders.hold_all:
            self.orders.hold_all, self._neighbours_first, self.alone = True, False, []
            return self._find(effect)
        elif self._shows(effect, self._before, self._in_time().replay()):
            clues = [*self._clues(), [self._neighbours], [files]]
            found = shrink([*files, *self._before], has_effect, clues, self.replay().recording.seconds)
        else:
            return Answer(trouble="A replay of the tests before it did not show the same outcome again.")
        for index, test in enumerate(found if files else ()):
            file = test.partition("::")[0]
            if file not in (test, self._file, *found) and has_effect([*found[:index], file, *found[index + 1 :]]):
                found[index] = file
        return self._confirm(effect, found)

    def _clues(self) -> list[Clue]:
        recording = self.replay().recording
        spoilers = [test for test, attempt in recording.attempts.items() if spoils_process(attempt)]
        return [[spoilers[:1]], *leaks.clues(leaks.lasting(recording.leaks), self._error())]

    def _error(self) -> str:
        attempts = [*self.alone, *([self._replay.attempt(self._test)] if self._replay else [])]
        return " ".join(failure.excerpt for attempt in attempts for failure in attempt.failures)

    def _confirm(self, effect: Effect, found: list[str]) -> Answer:
        """Fresh samples only: those of the search were selected for their outcome."""
        watched = self._in_time().orders.run(found, [self._test], leaks=True)
        runs = [watched, *(self._in_time().orders.run(found, [self._test]) for _ in range(CONFIRMATIONS - 2))]
        if not (found and all(effect(seen.attempt(self._test)) for seen in runs)):
            return Answer(trouble=_UNSTEADY)
        for culprit in found * (CONFIRMATIONS if len(found) > 1 else CONFIRMATIONS + 1 - len(self.alone)):
            rest = [test for test in found if test != culprit]
            if effect(self._in_time().orders.run(rest, [self._test]).attempt(self._test) if rest else self.run_alone()):
                return Answer(trouble=_UNSTEADY)
        for run in (self.orders.run_unforked, self.orders.run_with_fewer_files):
            if self._in_time() and (seen := run(found)) and not effect(seen.attempt(self._test)):
                return Answer(trouble="The tests that seemed to decide it did not do so again.")
        left = [leak for test, own in leaks.lasting(watched.recording.leaks).items() if test in found for leak in own]
        telling = dict.fromkeys([*leaks.named_in(self._error(), left), *left])
        return Answer(culprits=tuple(found), leaked=tuple(map(leaks.in_words, telling))[:_MOST_LEAKS])

    def _shows(self, effect: Effect, order: Sequence[str], seen: Observation) -> bool:
        shown = effect(seen.attempt(self._test))
        if shown and (not self._smallest or len(order) < len(self._smallest)):
            self._smallest = order
        return shown

    def _in_time(self) -> Search:
        if self._venue.budget.left <= self._reserve:
            raise _OutOfTime
        self._venue.progress(f"searching for the tests that decide {self._test}")
        return self
