"""Says when a rerun's test counts as hung, so that one hang does not take the budget from the other failures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ci_alibi.model.recording import Recording
from ci_alibi.model.run import RunResult, Tree

_PATIENCE_S, _LEAST_PATIENCE_S, _PATIENCE_AGAIN_S = 120, 20, 2
_SHARE_OF_BUDGET = 1 / 6
_BODIES, _STARTS = 10, 3


class TimeLimit:
    """A multiple of the time that the tests have taken.

    A test that fails at once may take long to pass, or need a fixture that another test paid for. So the first hang
    on each tree is given more time.
    """

    def __init__(self, first: Recording, given: float | None) -> None:
        self._given = given
        self.longest = given or _PATIENCE_S + 2 * sum(first.seconds.values())
        self._seconds = dict(first.seconds)
        self._slowest = max(first.seconds.values(), default=0.0)
        self._start = 0.0
        """The most that a run has taken besides its tests. The limit holds for loading a file too."""
        self._hung: dict[Tree, set[str]] = defaultdict(set)

    def of(self, tree: Tree, tests: Collection[str], seconds_left: float) -> float:
        if self._given or not self._start:
            return self._given or min(self.longest, max(seconds_left / 2, _LEAST_PATIENCE_S + 2 * self._slowest))
        patience = min(_PATIENCE_S, max(seconds_left * _SHARE_OF_BUDGET, _LEAST_PATIENCE_S)) + 2 * self._slowest
        if any(name in self._hung[tree] for test in tests for name in (test, test.partition("::")[0])):
            patience = 0
        body = max((self._seconds.get(test, 0.0) for test in tests), default=0.0)
        return min(self.longest, max(patience, _PATIENCE_AGAIN_S) + _STARTS * self._start + _BODIES * body)

    def learn(self, result: RunResult, limit: float) -> None:
        recording = result.recording
        if crashed := {test for test, attempt in recording.attempts.items() if attempt.crashed}:
            if result.seconds >= limit:
                self._hung[result.tree] |= crashed
                self._start = self._start or result.seconds - limit
        elif result.status is not None:
            self._start = max(self._start, result.seconds - sum(recording.seconds.values()))
            self._seconds |= {test: max(each, self._seconds.get(test, 0.0)) for test, each in recording.seconds.items()}
