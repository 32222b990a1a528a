"""What the two processes that fork for reruns share (see `parent` and `held`). Linux only.

Their standard input is a socket. They write one line when they are ready. For each line that they then read, they
fork, and write the fork's exit status.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
from typing import Any

from alibi_probe import watch
from alibi_probe.channel import line

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg")
_socket = -1


def begin() -> None:
    global _socket
    assert watch.watcher
    watch.watcher.write_later()
    _socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def open_files() -> list[str]:
    paths = [entry.path for entry in os.scandir("/proc/self/fd") if entry.name != str(_socket)]
    return [os.readlink(path) for path in paths if os.path.islink(path)]


def is_unsafe() -> bool:
    """Neither a thread nor a GPU runtime survives a fork."""
    return threading.active_count() > 1 or any(file.startswith(_GPU_DEVICES) for file in open_files())


def serve() -> dict[str, Any] | None:
    """Returns a request in each fork, and here if it asks for no fork. None once Alibi has hung up."""
    assert watch.watcher
    watch.watcher.write_now()
    gc.freeze()  # Or each fork's collector would walk, and so copy, every object that the imports made.
    with open(_socket, "rb") as requests:
        os.write(_socket, line(0))
        for text in requests:
            request: dict[str, Any] = json.loads(text)
            if request["fork"] and (pid := os.fork()):
                os.write(_socket, line(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
                continue
            if request["fork"]:
                os.setsid()
                _reseed()
            watch.watcher.restart(request["env"]["ALIBI_WATCH"])
            return request
    return None


def _reseed() -> None:
    """Python reseeds `random` in a fork by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()
