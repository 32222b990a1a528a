"""Reruns a first run's tests, alone or after the tests that came before them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ci_alibi.model.evidence import Attempt, Conditions, Doubt
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side
from ci_alibi.rerun.launcher import Lab
from ci_alibi.rerun.observation import Observation
from ci_alibi.rerun.shortcuts import FastPath
from ci_alibi.runners.interface import RunPlan
from ci_alibi.verdict.gpu import spoils_process

_MOST_CRASHES = 5
_LEAST_TIMEOUT_S = 120
_OVERLAP_S = 1.0


@dataclass(frozen=True)
class Skips:
    """The disabled tests, each with its reason. They differ where the change disables or re-enables one."""

    head: Mapping[str, str] = field(default_factory=dict)
    base: Mapping[str, str] = field(default_factory=dict)

    def on(self, side: Side, *, but: Sequence[str]) -> dict[str, str]:
        skip = self.head if side == "head" else self.base
        return {test: skip[test] for test in skip.keys() - set(but)}


class Sampler:
    def __init__(self, lab: Lab, first: Recording, skips: Skips) -> None:
        self.lab = lab
        self.first = first
        self.fast = FastPath(lab)
        self.fast.learn("head", RunPlan(), first)
        self._skips = skips
        # One hanging rerun must not take the whole budget from the other failures.
        self._timeout = lab.venue.test_timeout or _LEAST_TIMEOUT_S + 2 * sum(first.seconds.values())
        self._process = {test: number for number, order in enumerate(first.orders) for test in order}
        self._collected = {*self._process, *(first.collected or ())}
        crashers = {test for test, attempt in first.attempts.items() if attempt.crashed}
        self._crashers: dict[Side, set[str]] = {"head": crashers, "base": set()}

    def process(self, test: str) -> int:
        """Tests with the same number can share a replay. A file that failed to load has -1."""
        return self._process.get(test, -1)

    def before(self, test: str) -> list[str]:
        """What ran before the test in its process."""
        order = self.first.orders[self.process(test)] if test in self._process else [test]
        return order[: order.index(test)]

    def request(
        self, side: Side, order: Sequence[str], targets: Sequence[str], *, load_all: bool, draw: int
    ) -> RunPlan:
        """To run `order` in one process. A file in it is only loaded. A disabled test runs only as a target."""
        files = self.first.loaded | self.first.attempts.keys()
        return RunPlan(
            select=[test for test in order if test in self._collected or test not in files],
            load=None if load_all else order,
            skip=self._skips.on(side, but=targets),
            conditions=Conditions(draw),
            test_timeout=self._timeout,
        )

    def run(
        self, side: Side, order: Sequence[str], targets: Sequence[str], *, load_all: bool, draw: int, fork: bool = False
    ) -> Observation:
        request = self.request(side, order, targets, load_all=load_all, draw=draw)
        return self._with_subtests(self.fast.observe(side, request, targets, fork=fork), targets)

    def _with_subtests(self, seen: Observation, targets: Sequence[str]) -> Observation:
        """A test that failed before it declared its subtests answers for them."""
        attempts = seen.recording.attempts
        for name, failed in seen.recording.failures.items():
            for test in targets if name not in self.first.attempts and name not in self._collected else ():
                if name.startswith((f"{test}::", f"{test}/")):
                    own = attempts[test].failures if test in attempts and not attempts[test].passed else ()
                    attempts[test] = replace(failed, failures=(*own, *failed.failures))
        return seen

    def alone(
        self, side: Side, tests: Sequence[str], draw: int, *, fork: bool = False
    ) -> tuple[dict[str, Attempt], float]:
        attempts: dict[str, Attempt] = {}
        seconds = 0.0
        while waiting := [test for test in tests if test not in attempts]:
            seen = self.run(side, waiting, waiting, load_all=False, draw=draw, fork=fork)
            seconds += seen.seconds
            # The tests after one that killed or spoiled the process get another.
            ran = [test for test in seen.recording.attempts if test in waiting]
            last = next(
                (test for test in ran if seen.attempt(test).crashed or spoils_process(seen.attempt(test))), None
            )
            attempts |= {test: seen.attempt(test) for test in (ran[: ran.index(last) + 1] if last else waiting)}
        return attempts, seconds

    def in_order(
        self, side: Side, tests: Sequence[str], draw: int, *, fork: bool = False
    ) -> tuple[dict[str, Attempt], float]:
        """One replay serves all of `tests`, which share a process."""
        attempts: dict[str, Attempt] = {}
        seconds = 0.0
        for crashes in range(_MOST_CRASHES + 1):
            waiting = [test for test in tests if test not in attempts]
            order = [test for test in self.order(side, waiting) if test in waiting or test not in self._crashers[side]]
            seen = self._whole(self.run(side, order, waiting, load_all=True, draw=draw, fork=fork), waiting)
            seconds += seen.seconds
            attempts |= self._struck(seen, waiting)
            waiting = [test for test in waiting if test not in attempts]
            crashers = {test for test, attempt in seen.recording.attempts.items() if attempt.crashed}
            self._crashers[side] |= crashers
            again = crashers and crashes < _MOST_CRASHES
            attempts |= {test: seen.attempt(test) for test in waiting if not again or test in seen.recording.attempts}
            if len(attempts) == len(tests):
                break
        return attempts, seconds

    def together(self, side: Side, tests: Sequence[str], draw: int) -> tuple[dict[str, Attempt], float]:
        """In parallel, as the first run was, but without the tests that started only after these had ended."""
        starts = self.starts
        end = max(starts.get(test, 0.0) + self.first.seconds.get(test, 0.0) for test in tests) + _OVERLAP_S
        timed = self.first.distributed and not any(map(self._strayed, tests))
        request = RunPlan(
            without=[test for test, start in starts.items() if start > end and timed],
            skip=self._skips.on(side, but=tests),
            conditions=Conditions(draw),
            test_timeout=self._timeout,
        )
        seen = self._with_subtests(self.lab.observe(side, request), tests)
        return {test: seen.attempt(test) for test in tests} | self._struck(seen, tests), seen.seconds

    @cached_property
    def starts(self) -> dict[str, float]:
        """For each test, how long the tests before it took."""
        seconds = {}
        for order in self.first.orders:
            total = 0.0
            for test in order:
                seconds[test] = total
                total += self.first.seconds.get(test, 0.0)
        return seconds

    def _strayed(self, test: str) -> bool:
        return test in self.first.attempts and self.first.attempts[test].stray

    def _struck(self, seen: Observation, tests: Sequence[str]) -> dict[str, Attempt]:
        """A stray error counts against the test that it first struck, whichever one it strikes in a rerun."""
        stray = next((seen.attempt(test) for test, each in seen.recording.attempts.items() if each.stray), None)
        return dict.fromkeys(filter(self._strayed, tests), stray) if stray else {}

    def _whole(self, seen: Observation, targets: Sequence[str]) -> Observation:
        """A pass in a replay that left out an earlier test may be a pass without the polluter."""
        lost = [test for test in seen.recording.missing if test not in targets]
        if lost and seen.side == "head":
            return replace(
                seen,
                doubt=seen.doubt or Doubt("incomplete", f"The replay could not find {lost[0]}, which ran before it."),
            )
        return seen

    def order(self, side: Side, tests: Sequence[str]) -> list[str]:
        """That commit's own order, up to the last of `tests`."""
        if self.process(tests[0]) < 0:
            return list(tests)
        order = self.first.orders[self.process(tests[0])]
        if side == "base":
            order = self._base_order(order)
        if any(map(self._strayed, tests)):
            return list(order)
        wanted = set(tests)
        last = max((index for index, test in enumerate(order) if test in wanted), default=-1)
        return order[: last + 1]

    @cached_property
    def base_collection(self) -> Recording:
        return self.lab.observe("base", RunPlan(collect_only=True)).recording

    @cached_property
    def _shuffled(self) -> bool:
        return self.first.shuffled or self._order_is_unsteady(self.base_collection.collected or [])

    def _base_order(self, ran: Sequence[str]) -> list[str]:
        own = self.base_collection.collected
        if own is None:
            return list(ran)
        if len(self.first.orders) == 1 and not (self._shuffled or self.first.distributed):
            return own
        # The base has no one order, so it gets this process's, and the tests that the change removed go first.
        place = {test: index for index, test in enumerate(ran)}
        here = set(self.first.collected or ())
        kept = [test for test in own if test in place or test not in here]
        if self._shuffled:
            return sorted(kept, key=lambda test: place.get(test, -1))
        files = {test.partition("::")[0]: index for test, index in reversed(place.items())}
        return sorted(kept, key=lambda test: files.get(test.partition("::")[0], -1))

    def _order_is_unsteady(self, on_base: Sequence[str]) -> bool:
        """If the two commits collect in different orders, find out whether the change or chance is the cause."""
        here = self.first.collected or []
        common = set(here) & set(on_base)
        if [test for test in here if test in common] == [test for test in on_base if test in common]:
            return False
        again = self.lab.observe("head", RunPlan(collect_only=True, conditions=Conditions(1))).recording.collected
        return again is not None and again != here and sorted(again) == sorted(here)
