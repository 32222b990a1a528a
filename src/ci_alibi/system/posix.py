"""Finds and ends a command's descendants on Linux and macOS, even those that left its process group."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

import psutil

assert sys.platform != "win32"

_MARK = "ALIBI_TREE"
_PR_SET_CHILD_SUBREAPER = 36
# GitHub kills a cancelled step after ten seconds, and the temporary checkouts have to go before that.
_GRACE_S = 1.5


@cache
def _adopts_orphans() -> bool:
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _children() -> set[int]:
    """psutil looks at every process on the machine, which takes as long as a short test. Linux can list ours."""
    with suppress(OSError):
        threads = os.listdir("/proc/self/task")
        return {int(pid) for each in threads for pid in Path(f"/proc/self/task/{each}/children").read_bytes().split()}
    return {child.pid for child in psutil.Process().children()}


class ProcessGroup:
    """On Linux we adopt orphans, so every new child of ours is the command's. Elsewhere a variable marks them."""

    def __init__(self) -> None:
        self._mark = None if _adopts_orphans() else os.urandom(8).hex()
        self._others = _children()
        self._pid = 0

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], output: IO[bytes] | None
    ) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, _MARK: self._mark} if self._mark else env,
            stdin=output and subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        self._pid = process.pid
        return process

    def end(self, *, interrupted: bool) -> None:
        # SIGKILL comes several times, for a process that forks while it is being killed.
        for number in [signal.SIGINT if interrupted else signal.SIGTERM, *[signal.SIGKILL] * 3]:
            members = self.members()
            if not members:
                return
            for member in members:
                with suppress(psutil.Error):
                    member.send_signal(number)
            start = time.monotonic()
            while any(map(self._lives, members)) and (waited := time.monotonic() - start) < _GRACE_S:
                time.sleep(0.001 + waited / 20)

    def members(self) -> list[psutil.Process]:
        """Parents come first: a shell that outlived its child would go on to its next step."""
        roots = _children() - self._others
        if self._mark:
            roots |= {each.pid for each in psutil.process_iter() if self._is_marked(each)}
        members = []
        for pid in sorted(roots, key=lambda pid: pid != self._pid):
            with suppress(psutil.Error):
                members.append(root := psutil.Process(pid))
                members += root.children(recursive=True)
        return list(filter(self._lives, dict.fromkeys(members)))

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return os.getpgid(process.pid) == self._pid or process.environ().get(_MARK) == self._mark
        return False

    def _lives(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, ChildProcessError):
            if process.status() != psutil.STATUS_ZOMBIE:
                return True
            if process.pid != self._pid:  # Popen collects that one.
                os.waitpid(process.pid, os.WNOHANG)
        return False
