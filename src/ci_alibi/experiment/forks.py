"""Keeps the processes that fork for reruns (see the probe's `parent`)."""

from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_alibi.experiment.process import Enclosure
from ci_alibi.frameworks.interface import Launch

_MOST_PARENTS = 4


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
        if not was_ready and self.reply(limit) is None:
            raise ParentLost
        return not was_ready

    @contextmanager
    def fork(self, launch: Launch, log: Path) -> Iterator[None]:
        """Inside the block, `reply` gives the fork's exit status. Leaving it ends the fork with its descendants."""
        env = {name: value for name, value in launch.env.items() if self._env.get(name) != value}
        enclosure = Enclosure()
        try:
            self._socket.sendall(json.dumps({"env": env, "cwd": str(launch.cwd), "log": str(log)}).encode() + b"\n")
            self.reply(None)
            yield
        except BaseException:
            self.close()
            raise
        finally:
            enclosure.end(interrupted=False)

    def reply(self, limit: float | None) -> int | None:
        """None if `limit` seconds passed. That is the end of this parent, and its fork becomes our child."""
        if not select.select([self._socket], [], [], None if limit is None else min(max(limit, 0), 1e8))[0]:
            self.close()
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
        self._process.kill()
        self._process.wait()
        self._socket.close()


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
