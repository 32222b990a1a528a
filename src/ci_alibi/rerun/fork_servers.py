"""The processes that give a rerun a head start (see the probe's `fork_server`).

A server has either imported the libraries, or collected the tests. Collecting ran the project's code, so no other run
may overlap a server that has collected.
"""

from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ci_alibi.runners.interface import RunPlan
from ci_alibi.system.process import Deadline, Launch, ProcessGroup
from ci_alibi.trees.workspace import PreparedTree

_CLEAN_UP_S = 5
_MOST_SERVERS = 4  # One for torch holds hundreds of megabytes.


def _may_fork() -> bool:
    """macOS's system libraries do not survive a fork, and Windows has none."""
    return sys.platform == "linux" and not os.environ.get("ALIBI_NO_FORK")


class ServerLost(Exception):
    """It refused to fork, or died."""


class ForkServer:
    def __init__(self, launch: Launch, folder: Path) -> None:
        if not launch.server:
            raise ServerLost
        self.folder = folder
        self.started = time.time()
        self._env = launch.env
        self._ready = False
        self._socket, theirs = socket.socketpair()
        with theirs, (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                launch.server,
                cwd=launch.cwd,
                env=launch.env,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def has_children(self) -> bool:
        return bool(psutil.Process(self._process.pid).children())

    def await_ready(self, limit: float) -> bool:
        """True the first time only."""
        was_ready, self._ready = self._ready, True
        if not was_ready and self._reply(limit) is None:
            raise ServerLost
        return not was_ready

    def perform(self, launch: Launch, log: Path, limit: float, *, fork: bool) -> int | None:
        """The run's exit status, or None if `limit` seconds passed. What it started ends with it."""
        log.touch()
        env = {name: value for name, value in launch.env.items() if self._env.get(name) != value}
        request = {"env": env, "cwd": str(launch.cwd), "log": str(log), "fork": fork}
        group, status = ProcessGroup(), None
        try:
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            status = self._reply(limit) if fork else self._wait(limit)
            return status
        finally:
            if status is None:
                self.kill()  # Its fork becomes our child.
            group.end(interrupted=False)

    def finish(self) -> None:
        """Hang up, which lets a pytest that has collected clean up after itself."""
        self._socket.close()
        try:
            self._wait(_CLEAN_UP_S)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _reply(self, limit: float) -> int | None:
        if not select.select([self._socket], [], [], min(max(limit, 0), 1e8))[0]:
            return None
        text = b""
        while not text.endswith(b"\n"):
            if not (more := self._socket.recv(1)):
                raise ServerLost
            text += more
        return int(text)

    def _wait(self, limit: float) -> int | None:
        waiting = threading.Thread(target=self._process.wait, daemon=True)  # With a limit, Popen would poll.
        waiting.start()
        waiting.join(min(limit, threading.TIMEOUT_MAX))
        return self._process.returncode


@dataclass(kw_only=True)
class ForkServers:
    prepare: Callable[[PreparedTree, RunPlan], tuple[Launch, Path]]
    await_ready: Callable[[PreparedTree, ForkServer, Deadline], None]
    """Raises ServerLost unless the process got ready, and with the right tree."""
    was_written: Callable[[PreparedTree], bool]
    files: Callable[[RunPlan], Hashable]
    _imported: dict[Hashable, ForkServer] = field(default_factory=dict)
    _collected: dict[Hashable, ForkServer] = field(default_factory=dict)
    _unsafe: set[Hashable] = field(default_factory=set)

    @property
    def any_has_imported(self) -> bool:
        return any(server.alive for server in self._imported.values())

    def choose(self, tree: PreparedTree, plan: RunPlan, deadline: Deadline) -> tuple[ForkServer, bool] | None:
        """The server for the plan, and whether it is to fork. Raises ServerLost."""
        if plan.after_collection and self.collect(tree, plan, deadline):
            return next(iter(self._collected.values())), plan.after_collection == "fork"
        self._release()
        if not self._can_preload(plan):
            return None
        self.await_ready(tree, server := self._importing(tree, plan), deadline)
        return server, True

    def give_up(self, plan: RunPlan) -> None:
        """After ServerLost."""
        self._release()
        self._unsafe.add(plan.preload)

    def collect(self, tree: PreparedTree, plan: RunPlan, deadline: Deadline) -> bool:
        """Have a server collect the plan's files and wait there. False if its forks would not be like it."""
        key = (tree, plan.conditions, self.files(plan))
        if key in self._collected and self._collected[key].alive:
            return True
        self._release()
        if key in self._unsafe or not _may_fork():
            return False
        self._unsafe.add(key)
        with suppress(ServerLost, OSError):
            self._collected[key] = server = ForkServer(*self.prepare(tree, plan))
            if self._collects_cleanly(tree, server, deadline):
                self._unsafe.remove(key)
        return key not in self._unsafe

    def _collects_cleanly(self, tree: PreparedTree, server: ForkServer, deadline: Deadline) -> bool:
        """Its forks would share a process that it started, and would miss a file that it wrote."""
        group, clean = ProcessGroup(), False
        try:
            self.await_ready(tree, server, deadline)
            clean = not (server.has_children or group.members() or self.was_written(tree))
        finally:
            if not clean:
                self._release()
                group.end(interrupted=False)
        return clean

    def warm_up(self, tree: PreparedTree, plan: RunPlan) -> None:
        """Start the plan's server now. It runs no test, so it can import while other runs go on."""
        with suppress(ServerLost, OSError):
            if self._can_preload(plan):
                self._importing(tree, plan)

    def close(self) -> None:
        self._release()
        while self._imported:
            self._imported.popitem()[1].kill()

    def _release(self) -> None:
        while self._collected:
            self._collected.popitem()[1].finish()

    def _can_preload(self, plan: RunPlan) -> bool:
        return bool(plan.preload) and plan.preload not in self._unsafe and _may_fork()

    def _importing(self, tree: PreparedTree, plan: RunPlan) -> ForkServer:
        key = (tree, plan.conditions, plan.preload)
        found = self._imported.pop(key, None)
        if len(self._imported) >= _MOST_SERVERS:
            self._imported.pop(next(iter(self._imported))).kill()
        self._imported[key] = found if found and found.alive else ForkServer(*self.prepare(tree, plan))
        return self._imported[key]
