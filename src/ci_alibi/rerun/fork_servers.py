"""Keeps the processes that give a rerun a head start.

A parent has imported the libraries. A held process has collected the tests. That ran the project's code, so no other
run may overlap it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ci_alibi.model.result import Side
from ci_alibi.rerun.fork_server import ForkServer, ServerLost
from ci_alibi.runners.interface import RunPlan
from ci_alibi.system.process import Launch, ProcessGroup

_MOST_PARENTS = 4  # One for torch holds hundreds of megabytes.


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork, and Windows has none."""
    return sys.platform == "linux" and not os.environ.get("ALIBI_NO_FORK")


@dataclass(kw_only=True)
class ForkServers:
    prepare: Callable[[Side, RunPlan], tuple[Launch, Path]]
    await_ready: Callable[[Side, ForkServer], None]
    """Raises ServerLost unless the process got ready, and with the right commit."""
    was_written: Callable[[Side], bool]
    files: Callable[[RunPlan], Hashable]
    _parents: dict[Hashable, ForkServer] = field(default_factory=dict)
    _held: dict[Hashable, ForkServer] = field(default_factory=dict)
    _unsafe: set[Hashable] = field(default_factory=set)

    @property
    def has_parent(self) -> bool:
        return any(parent.alive for parent in self._parents.values())

    def choose(self, side: Side, request: RunPlan) -> tuple[ForkServer, bool] | None:
        """The process that should serve the request, and whether by a fork. Raises ServerLost."""
        if request.hold and self.hold(side, request):
            return next(iter(self._held.values())), request.hold == "fork"
        self._release()
        if not self._may_fork(request):
            return None
        self.await_ready(side, parent := self._parent(side, request))
        return parent, True

    def give_up(self, request: RunPlan) -> None:
        """After ServerLost."""
        self._release()
        self._unsafe.add(request.preload)

    def hold(self, side: Side, request: RunPlan) -> bool:
        """Have a process collect the request's files and wait there. False if its forks would not be like it."""
        key = (side, request.conditions.seed, self.files(request))
        if key in self._held and self._held[key].alive:
            return True
        self._release()
        if key in self._unsafe or not can_fork():
            return False
        self._unsafe.add(key)
        with suppress(ServerLost, OSError):
            self._held[key] = held = ForkServer(*self.prepare(side, request))
            if self._collects_cleanly(side, held):
                self._unsafe.remove(key)
        return key not in self._unsafe

    def _collects_cleanly(self, side: Side, held: ForkServer) -> bool:
        """Its forks would share a process that it started, and would miss a file that it wrote."""
        enclosure, clean = ProcessGroup(), False
        try:
            self.await_ready(side, held)
            clean = not (held.has_children or enclosure.members() or self.was_written(side))
        finally:
            if not clean:
                self._release()
                enclosure.end(interrupted=False)
        return clean

    def warm_up(self, side: Side, request: RunPlan) -> None:
        """Start the request's parent now. It runs no test, so it can import while other runs go on."""
        with suppress(ServerLost, OSError):
            if self._may_fork(request):
                self._parent(side, request)

    def close(self) -> None:
        self._release()
        while self._parents:
            self._parents.popitem()[1].kill()

    def _release(self) -> None:
        while self._held:
            self._held.popitem()[1].finish()

    def _may_fork(self, request: RunPlan) -> bool:
        return bool(request.preload) and request.preload not in self._unsafe and can_fork()

    def _parent(self, side: Side, request: RunPlan) -> ForkServer:
        key = (side, request.conditions.seed, request.preload)
        found = self._parents.pop(key, None)
        if len(self._parents) >= _MOST_PARENTS:
            self._parents.pop(next(iter(self._parents))).kill()
        self._parents[key] = found if found and found.alive else ForkServer(*self.prepare(side, request))
        return self._parents[key]
