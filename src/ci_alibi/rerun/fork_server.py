"""A process that waits to fork for reruns, or to perform one itself (see the probe's `forking`)."""

from __future__ import annotations

import json
import select
import socket
import subprocess
import threading
import time
from pathlib import Path

import psutil

from ci_alibi.system.process import Launch, ProcessGroup

_CLEAN_UP_S = 5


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
        enclosure, status = ProcessGroup(), None
        try:
            self._socket.sendall(json.dumps(request).encode() + b"\n")
            status = self._reply(limit) if fork else self._wait(limit)
            return status
        finally:
            if status is None:
                self.kill()  # Its fork becomes our child.
            enclosure.end(interrupted=False)

    def finish(self) -> None:
        """Hang up, which lets a held session clean up after itself."""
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
