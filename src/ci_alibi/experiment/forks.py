"""Keeps the processes that fork for reruns (see the probe's `forking`)."""

from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Hashable
from pathlib import Path

import psutil

from ci_alibi.experiment.process import Enclosure
from ci_alibi.frameworks.interface import Launch

_MOST_PARENTS = 4
_CLEAN_UP_S = 5


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork, and Windows has none."""
    return sys.platform == "linux" and not os.environ.get("ALIBI_NO_FORK")


class ParentLost(Exception):
    """It refused to fork, or died."""


class Parent:
    def __init__(self, launch: Launch, folder: Path) -> None:
        self.folder = folder
        self.started = time.time()
        self._env = launch.env
        self._ready = False
        self._socket, theirs = socket.socketpair()
        with theirs, (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                launch.argv,
                cwd=launch.cwd,
                env=launch.env,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def await_imports(self, limit: float) -> bool:
        """True the first time only."""
        was_ready, self._ready = self._ready, True
        if not was_ready and self._reply(limit) is None:
            raise ParentLost
        return not was_ready

    def fork(self, launch: Launch, log: Path, limit: float) -> int | None:
        """The fork's exit status, or None if `limit` seconds passed. Its descendants end with it."""
        enclosure = Enclosure()
        try:
            self._ask(launch, log, fork=True)
            self._reply(None)
            return self._reply(limit)
        except BaseException:
            self._kill()
            raise
        finally:
            enclosure.end(interrupted=False)

    def _ask(self, launch: Launch, log: Path, *, fork: bool) -> None:
        log.touch()
        env = {name: value for name, value in launch.env.items() if self._env.get(name) != value}
        request = {"env": env, "cwd": str(launch.cwd), "log": str(log), "fork": fork}
        self._socket.sendall(json.dumps(request).encode() + b"\n")

    def _reply(self, limit: float | None) -> int | None:
        """None if `limit` seconds passed. That is the end of this parent, and its fork becomes our child."""
        if not select.select([self._socket], [], [], None if limit is None else min(max(limit, 0), 1e8))[0]:
            self._kill()
            return None
        text = b""
        while not text.endswith(b"\n"):
            if not (more := self._socket.recv(1)):
                raise ParentLost
            text += more
        return int(text)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._kill()

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


class Held(Parent):
    """A pytest that has collected. It has run the project's code, so no other run may overlap it."""

    def __init__(self, launch: Launch, folder: Path, key: Hashable) -> None:
        super().__init__(launch, folder)
        self.key = key
        self._enclosure = Enclosure()

    @property
    def has_company(self) -> bool:
        """Whether the collection left a process running, whose state the forks would share."""
        return bool(self._enclosure.members() or psutil.Process(self._process.pid).children())

    def run(self, launch: Launch, log: Path, limit: float) -> int | None:
        """Like `fork`, but in the process itself."""
        try:
            self._ask(launch, log, fork=False)
            return self._wait(limit)
        finally:
            self._kill()

    def close(self) -> None:
        """Let the session's own clean-up run."""
        self._socket.close()
        try:
            self._wait(_CLEAN_UP_S)
        finally:
            self._kill()
            self._enclosure.end(interrupted=False)

    def _wait(self, limit: float) -> int | None:
        waiting = threading.Thread(target=self._process.wait, daemon=True)  # With a limit, Popen would poll.
        waiting.start()
        waiting.join(min(limit, threading.TIMEOUT_MAX))
        return self._process.returncode


class Parents:
    """The few that were used last. One for torch holds hundreds of megabytes."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Parent] = {}

    @property
    def any_alive(self) -> bool:
        return any(parent.alive for parent in self._kept.values())

    def get(self, key: Hashable) -> Parent | None:
        if (found := self._kept.pop(key, None)) and found.alive:
            self._kept[key] = found
        return self._kept.get(key)

    def add(self, key: Hashable, parent: Parent) -> Parent:
        if len(self._kept) >= _MOST_PARENTS:
            self._end(next(iter(self._kept)))
        self._kept[key] = parent
        return parent

    def close(self) -> None:
        for key in list(self._kept):
            self._end(key)

    def _end(self, key: Hashable) -> None:
        self._kept.pop(key).close()
