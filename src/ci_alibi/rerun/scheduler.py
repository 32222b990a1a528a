"""The time that an investigation may take."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

DEFAULT_S = 600
STRETCHED_S = 1800


class Budget:
    """By default ten minutes plus the length of the first run. It stretches to thirty for what a verdict needs.

    A budget that the user gave does not stretch. The clock runs only inside `spending`.
    """

    def __init__(self, seconds: float | None) -> None:
        self._fixed = seconds
        self._start = time.monotonic()
        self._spent = 0.0
        self._since: float | None = None

    def count_first_run(self, seconds: float) -> None:
        """For a first run that ended before we started."""
        self._start -= seconds

    @contextmanager
    def spending(self) -> Iterator[None]:
        self._since = time.monotonic()
        try:
            yield
        finally:
            self._spent, self._since = self.spent, None

    @property
    def spent(self) -> float:
        return self._spent + (0.0 if self._since is None else time.monotonic() - self._since)

    @property
    def left(self) -> float:
        """For evidence."""
        return self._left(STRETCHED_S)

    @property
    def spare(self) -> float:
        """For what cannot change a verdict, such as the search for a cause."""
        return self._left(DEFAULT_S)

    def _left(self, default: float) -> float:
        first_run = time.monotonic() - self._start - self.spent
        return (default + first_run if self._fixed is None else self._fixed) - self.spent
