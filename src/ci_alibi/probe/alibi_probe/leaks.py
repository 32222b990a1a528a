"""Notes what each test, and each file as it loads, leaves changed for those that come after it."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import pytest

from alibi_probe.channel import Channel
from alibi_probe.state import State


class Leaks:
    """A plugin. State is compared from one test's start to the next's, after pytest has restored what it restores."""

    def __init__(self, channel: Channel, name: Callable[[str], str]) -> None:
        self._channel = channel
        self._name = name
        self._state = State()
        self._last: dict[str, str] = {}
        self._previous: str | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if isinstance(collector, pytest.File):
            self._compare(None)
        yield
        if isinstance(collector, pytest.File):
            self._compare(collector.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._compare(self._previous)
        self._previous = self._name(nodeid)

    def _compare(self, author: str | None) -> None:
        before, self._last = self._last, self._state.take()
        now = self._last
        if author is None or now == before:
            return
        # A module that has just been imported changed nothing: it was not there to be changed.
        fresh = tuple(f"{name[7:]}." for name in now.keys() - before.keys() if name.startswith("module "))
        names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
        changes = [
            [name, before.get(name), now.get(name)] for name in names if not name.startswith(("module ", *fresh))
        ]
        if changes:
            self._channel.emit("changed", test=author, changes=changes[:100])
