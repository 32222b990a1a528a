"""The shim: a process that stands in for a test runner, starts it, records it, and delays its exit for the verdict.

It speaks to Alibi as the probe does. Its arguments are the folder that they share, and the runner's command line.
"""

from __future__ import annotations

import linecache
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from random import randrange
from typing import Any

from ci_alibi.runners import probe, recognise, runner_of
from ci_alibi.runners.driven import DrivenPlan, DrivenRunner, Error, ParsedRun
from ci_alibi.runners.events import read_invocation
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.shim.watch import watching
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.tracer import PAUSE

sys.path.append(str(probe.HOME))

from alibi_probe.channel import Channel, load
from alibi_probe.hiding import hidden

_TITLE = re.compile(r"""^(?:test|it)\((["'`]).*?\1,""")
_MOST_TEXT = 400_000  # More than CTest keeps, so that a new failure in the middle of its output counts.
_MOST_ERRORS = 1000


def main() -> None:
    os.access(PAUSE, 0)  # A tracer is to log the runner's processes, and not this one.
    folder, argv = Path(sys.argv[1]), sys.argv[2:]
    plan = load(str(folder / "plan.json"))
    name = plan.get("runner") or recognise(argv)
    if name is None:
        _become(argv)
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home = Path(plan["home"])
    paths = CheckoutPaths(home=home, root=Path(plan.get("root", home)), shared=tuple(map(Path, plan.get("shared", ()))))
    seed = plan.get("seed") or randrange(1, 2**31)
    channel, env = Channel(str(folder)), hidden(os.environ, plan)
    channel.emit("session", runner=name, argv=argv, cwd=Path.cwd(), env=env, since=time.time(), seed=seed)
    invocation = read_invocation(Path(channel.stem))
    assert invocation
    runner = runner_of(invocation, paths.root)
    assert isinstance(runner, DrivenRunner)
    if "status" in (leave := channel.ask("start")):
        sys.exit(leave["status"])
    try:
        status = _run(channel, runner, paths)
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


def _run(channel: Channel, runner: DrivenRunner, paths: CheckoutPaths) -> int:
    given, folder = channel.plan, Path(channel.stem + ".work")
    folder.mkdir()
    plan = DrivenPlan(folder=folder, rerun=given["rerun"], skip=given["skip"], timeout=given["test_timeout"])
    plan = replace(plan, **given.get("driven", {"expected": [*given["expected"], *given["without"]]}))
    in_copy = paths.root != paths.home
    if in_copy:
        runner = runner.moved_in(paths, plan)
    if (given["collect_only"] or "skip" in given["questions"]) and (tests := runner.listing(plan)) is not None:
        channel.emit("collected", tests=tests)
        if given["collect_only"] and not runner.replays_units:
            channel.emit("exit", status=0)
            return 0
        plan = replace(plan, skip=channel.ask("skip").get("skip", plan.skip))
    started = time.monotonic()
    with watching(runner, paths, runner.program(plan)) if in_copy else nullcontext():
        parsed = runner.run(plan)
    _emit_tests(channel, parsed, paths, time.monotonic() - started)
    status = 128 - parsed.status if parsed.status < 0 else parsed.status
    if parsed.finished:
        channel.emit("gates", hidden=parsed.gates)
        # With status 0, what looked like trouble has failed nothing.
        channel.emit("exit", status=status, failing=runner.failing_statuses, trouble=parsed.trouble if status else "")
    return status


def _emit_tests(channel: Channel, parsed: ParsedRun, paths: CheckoutPaths, run_seconds: float) -> None:
    # Loading and building are most of what a replay costs, so the tests share that time.
    overhead = max(run_seconds - sum(test.seconds for test in parsed.tests.values()), 0)
    channel.emit("collected", tests=list(parsed.tests))
    for name, test in parsed.tests.items():
        failures = [_described(error, paths) for error in test.errors[:_MOST_ERRORS]]
        seconds, outcome = test.seconds + overhead / len(parsed.tests), "retried" if test.recovered else test.outcome
        channel.emit("end", test=name, outcome=outcome, seconds=seconds, failures=failures)
        if test.recovered:
            channel.emit("end", test=name, outcome="passed", seconds=seconds, failures=[])
    for name, errors in parsed.groups.items():
        failures = [_described(error, paths) for error in errors]
        channel.emit("loaded", test=name, outcome="failed" if errors else "passed", failures=failures)


def _described(error: Error, paths: CheckoutPaths) -> dict[str, Any]:
    """A place is its statements' text, which a change that only moves them leaves as it is."""
    frames = [(Path(os.path.abspath(paths.moved(file))), line) for file, line in error.frames]
    own = [
        (file, line) for file, line in frames if file.is_relative_to(paths.root) and "node_modules" not in file.parts
    ]
    stack = [(str(file), line, "", linecache.getline(str(file), line).strip()) for file, line in own if file.is_file()]
    place = [
        "".join(_TITLE.sub("", source).split()) if file == stack[0][0] else Path(file).name
        for file, _, _, source in stack
    ]
    if len(text := error.message) > _MOST_TEXT:
        error = replace(error, message=f"{text[: _MOST_TEXT // 2]}\n...\n{text[-_MOST_TEXT // 2 :]}")
    return {
        **error.as_event(),
        "stack": stack[:1] + stack[1:][-2:],
        **({"place": list(dict.fromkeys(place))[:10]} if place else {}),
    }
