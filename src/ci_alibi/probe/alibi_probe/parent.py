"""A process that imports the third-party modules once, and then forks for each rerun. Linux only."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
import warnings
from typing import Any, NoReturn

import alibi_probe
from alibi_probe import forking, launch
from alibi_probe.channel import APPEND
from alibi_probe.imports import loaded_files, third_party


def main() -> None:
    forking.begin()
    plan = launch.prepare()
    if plan["hold"]:  # It forks later: see `held`.
        gc.disable()  # pytest's import makes no garbage, and no later collection need look there.
        importlib.import_module("pytest")
        gc.freeze()
        gc.enable()
        launch.run_and_leave()
    _preload(plan["preload"])
    if request := forking.serve():
        _run(request)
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
    if forking.is_unsafe():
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
    atexit._clear()  # Those handlers would clean up after the parent, which lives on.
    importlib.invalidate_caches()
    alibi_probe.offer_plugin()
    launch.run_and_leave()
