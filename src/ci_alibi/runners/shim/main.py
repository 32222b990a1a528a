"""The gate: a process that stands in for a test runner, starts it, records it, and holds its exit for the verdict.

It speaks to Alibi as the probe does. Its arguments are the folder that they share, and the runner's command line.
"""

from __future__ import annotations

import linecache
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from random import randrange
from typing import Any

from ci_alibi.runners import probe, tools
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.shim.watch import watching
from ci_alibi.runners.tools.results import Error, Results
from ci_alibi.runners.tools.tool import Task, Tool
from ci_alibi.system.errors import AlibiError

sys.path.append(str(probe.HOME))

from alibi_probe.channel import Channel, load
from alibi_probe.hiding import hidden

_MOST_TEXT = 400_000  # More than CTest keeps, so that a new failure in the middle of its output counts.
_MOST_ERRORS = 1000


def main() -> None:
    folder, argv = Path(sys.argv[1]), sys.argv[2:]
    plan = load(str(folder / "plan.json"))
    name = plan.get("tool") or tools.recognise(argv)
    if name is None:
        _become(argv)
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home = Path(plan["home"])
    site = CheckoutPaths(home=home, root=Path(plan.get("root", home)), shared=tuple(map(Path, plan.get("shared", ()))))
    seed = plan.get("seed") or randrange(1, 2**31)
    tool = tools.load(name)(argv, Path.cwd(), hidden(os.environ, plan), site.root, seed)
    channel = Channel(str(folder))
    channel.emit("session", tool=name, argv=argv, cwd=tool.cwd, env=tool.env, since=time.time(), pid=0, seed=seed)
    if "status" in (leave := channel.ask("start")):
        sys.exit(leave["status"])
    try:
        status = _run(channel, tool, site)
    except AlibiError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        status = 2
    sys.exit(channel.ask("exit").get("status", status))


def _become(argv: list[str]) -> None:
    if os.name == "nt":
        sys.exit(subprocess.call(argv))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that.
    try:
        os.execv(argv[0], argv)
    except OSError:  # Let a shell run a script that has no `#!`, or say what is wrong in the usual words.
        os.execvp("bash", ["bash", "-c", '"$0" "$@"', *argv])


def _run(channel: Channel, tool: Tool, site: CheckoutPaths) -> int:
    plan, folder = channel.plan, Path(channel.stem + ".work")
    folder.mkdir()
    task = Task(folder=folder, rerun=plan["rerun"], skip=plan["skip"], timeout=plan["test_timeout"])
    task = replace(task, **plan.get("task", {"expected": [*plan["expected"], *plan["without"]]}))
    in_copy = site.root != site.home
    if in_copy:
        tool.move_in(site)
    if (plan["collect_only"] or "skip" in plan["questions"]) and (tests := tool.listing(task)) is not None:
        if plan["collect_only"] and not tool.replays_units:
            _emit(channel, Results(), site, listed=tests)
            return 0
        channel.emit("collected", tests=tests)
        task = replace(task, skip=channel.ask("skip").get("skip", task.skip))
    started = time.monotonic()
    with watching(tool, site, tool.program(task)) if in_copy else nullcontext():
        results = tool.run(task)
    results.status = 128 - results.status if results.status < 0 else results.status
    if results.tests:  # Loading and building are most of what a replay costs.
        own = sum(result.seconds for result in results.tests.values())
        share = max(time.monotonic() - started - own, 0) / len(results.tests)
        for result in results.tests.values():
            result.seconds += share
    _emit(channel, results, site)
    return results.status


def _emit(channel: Channel, results: Results, site: CheckoutPaths, listed: list[str] | None = None) -> None:
    channel.emit("collected", tests=listed or list(results.tests))
    for test, result in results.tests.items():
        failures = [_described(error, site) for error in result.errors[:_MOST_ERRORS]]
        channel.emit(
            "end",
            test=test,
            outcome=result.outcome,
            seconds=result.seconds,
            failures=failures,
            recovered=result.recovered,
        )
    for name, errors in results.groups.items():
        channel.emit("group", test=name, failures=[_described(error, site) for error in errors])
    if results.finished:
        channel.emit("exit", status=results.status, trouble=results.trouble, gates=results.gates)


def _described(error: Error, site: CheckoutPaths) -> dict[str, Any]:
    """A place is its statements' text, which a change that only moves them leaves as it is."""
    frames = [(Path(os.path.abspath(site.moved(file))), line) for file, line in error.frames]
    own = [(file, line) for file, line in frames if file.is_relative_to(site.root) and "node_modules" not in file.parts]
    stack = [(str(file), line, "", linecache.getline(str(file), line).strip()) for file, line in own if file.is_file()]
    place = ["".join(source.split()) if file == stack[0][0] else Path(file).name for file, _, _, source in stack]
    half = _MOST_TEXT // 2
    text = error.message
    return {
        "phase": error.phase,
        "message": text if len(text) <= _MOST_TEXT else f"{text[:half]}\n...\n{text[-half:]}",
        "label": error.label,
        "remarks": [error.remark] * bool(error.remark),
        "exception": error.exception,
        "stack": stack[:1] + stack[1:][-2:],
        **({"place": list(dict.fromkeys(place))[:10]} if place else {}),
    }
