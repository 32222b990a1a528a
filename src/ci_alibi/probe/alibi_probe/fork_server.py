"""A process that gives reruns a head start, and forks for each. Linux only.

It has imported the third-party modules, or has collected the tests (see `after_collection`). Its standard input is a
socket. It writes one line when it is ready. For each line that it then reads, it forks, and writes the fork's exit
status.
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
_socket = -1


def main() -> None:
    _begin()
    plan = launch.prepare()
    if plan["after_collection"]:  # It forks later, from a plugin.
        gc.disable()  # pytest's import makes no garbage, and no later collection need look there.
        importlib.import_module("pytest")
        gc.freeze()
        gc.enable()
        launch.run_and_leave()
    _preload(plan["preload"])
    if request := serve():
        _run(request)
    os._exit(0)


def _begin() -> None:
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


def _preload(names: list[str]) -> None:
    """Exits, and so leaves the reruns to fresh processes, if a fork would be unsafe."""
    before = set(sys.modules)
    with warnings.catch_warnings():  # pytest, too, drops the filters that a module adds as it loads.
        for name in [*names, alibi_probe.PLUGIN, "alibi_probe.leaks"]:
            importlib.import_module(name)
    for name, file in loaded_files().items():
        if name not in before and not third_party(file) and not file.startswith(alibi_probe.HOME):
            sys.exit(f"{name} is the project's own")
    if is_unsafe():
        sys.exit("an import started a thread or a GPU runtime")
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
    log = os.open(request["log"], APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    atexit._clear()  # Those handlers would clean up after the server, which lives on.
    importlib.invalidate_caches()
    alibi_probe.offer_plugin()
    launch.run_and_leave()
