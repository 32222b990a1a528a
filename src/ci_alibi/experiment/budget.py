"""The time that an investigation may take."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

DEFAULT_S = 600


class Budget:
    """By default ten minutes plus the length of the first run. The clock runs only inside `spending`."""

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
        first_run = time.monotonic() - self._start - self.spent
        return (DEFAULT_S + first_run if self._fixed is None else self._fixed) - self.spent
