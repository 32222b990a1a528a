"""A process that imports the third-party modules once, and then forks for each rerun. Linux only.

Its standard input is a socket. It writes one line when it is ready. For each line that it then reads, it writes the
fork's process id and, later, the fork's exit status.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import sys
import threading
import warnings
from typing import Any, NoReturn

import alibi_probe
from alibi_probe import launch, watch
from alibi_probe.channel import APPEND, line
from alibi_probe.imports import loaded_files, third_party

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg")


def main() -> None:
    socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _preload(launch.prepare()["preload"])
    gc.freeze()  # Or each fork's collector would walk, and so copy, every object that the imports made.
    os.write(socket, line(0))
    with open(socket, "rb") as requests:
        for request in requests:
            if not (pid := os.fork()):
                requests.close()
                _run(json.loads(request))
            os.write(socket, line(pid))
            os.write(socket, line(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    os._exit(0)


def _preload(names: list[str]) -> None:
    """Exits, and so leaves the reruns to fresh processes, if a fork would be unsafe."""
    before = set(sys.modules)
    with warnings.catch_warnings():  # pytest, too, drops the filters that a module adds as it loads.
        for name in [*names, alibi_probe.PLUGIN, "alibi_probe.leaks"]:
            importlib.import_module(name)
    for name, file in loaded_files().items():
        if name not in before and not third_party(file) and not file.startswith(alibi_probe.HOME):
            sys.exit(f"{name} is the project's own")
    if threading.active_count() > 1:
        sys.exit("an import started a thread")
    if any(os.path.realpath(entry.path).startswith(_GPU_DEVICES) for entry in os.scandir("/proc/self/fd")):
        sys.exit("an import started a GPU runtime")
    _spare_plugins_a_warning()


def _spare_plugins_a_warning() -> None:
    """pytest warns of a plugin that was loaded too early to have its asserts rewritten, unless it bears this mark."""
    from importlib.metadata import distributions

    plugins = [each for each in distributions() if any(point.group == "pytest11" for point in each.entry_points)]
    tops = {file.parts[0].partition(".")[0] for each in plugins for file in each.files or ()}
    for name in loaded_files():
        if name.partition(".")[0] in tops:
            sys.modules[name].__doc__ = f"{sys.modules[name].__doc__ or ''} PYTEST_DONT_REWRITE"


def _run(request: dict[str, Any]) -> NoReturn:
    os.setsid()
    log = os.open(request["log"], APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    assert watch.watcher
    watch.watcher.restart(os.environ["ALIBI_WATCH"])
    atexit._clear()  # Those handlers would clean up after the parent, which lives on.
    importlib.invalidate_caches()
    _reseed()
    alibi_probe.offer_plugin()
    launch.run_and_leave()


def _reseed() -> None:
    """Python reseeds `random` in a fork by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()
