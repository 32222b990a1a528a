"""Repeats parts of a run that the gate, or the probe in unittest, recorded."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from ci_alibi.model.evidence import Attempt
from ci_alibi.model.recording import Recording
from ci_alibi.runners import probe, tools
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths, RunPlan
from ci_alibi.runners.pytest.failures import Translator
from ci_alibi.runners.shim import entrance
from ci_alibi.runners.shim.events import Start, read_recording
from ci_alibi.runners.tools.tool import Tool, unit_of
from ci_alibi.system.process import Launch
from ci_alibi.verdict.signature import Noise

_TYPED_VARIABLES = ("NODE_OPTIONS", "NODE_ENV", "TZ", "GOFLAGS", "CGO_ENABLED", "PYTHONWARNINGS")


class Shimmed:
    def __init__(self, start: Start, home: Path, tool: Tool | None = None, *, lists_base: bool = False) -> None:
        """`lists_base`: the base's tests are wanted for their own sake, even if that takes a run of them all."""
        self._lists_base = lists_base
        self.invocation = start
        self._excused: list[str] = []
        self._tool = tool or tools.load(start.tool)(start.argv, Path(start.cwd), start.env, home, start.seed)
        self._keeps_order = False
        """The first run's order is known, and every replay so far has come out in it."""
        self.first: Recording | None = None
        """The first run of all that the command asks for."""
        self.env, self.cwd, self.import_path = start.env, Path(start.cwd), start.path
        self.names_from = home
        self.python = self._tool.python

    def builds(self, name: str) -> bool:
        return self._tool.builds(name)

    def translator(self, site: CheckoutPaths, noise: Noise) -> Translator:
        display = Display(site)
        return Translator(noise, display.locate, display.tidy)

    def first_run(self, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        self.first = recording = self._read(self.invocation.process, status, site, noise)
        self._keeps_order = True
        if status is None and recording.ending and recording.ending.explained and not recording.failures:
            recording.ending = replace(recording.ending, status=0)  # Only failures that were expected.
        return recording

    def read(self, folder: Path, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        processes = probe.processes(folder / entrance.FOLDER)
        recording = self._read(processes[-1], status, site, noise) if processes else Recording()
        if self.first is None and recording.collected is not None:
            self.first = recording
        return recording

    def _read(self, process: Path, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        recording = read_recording(process, status, self.translator(site, noise), self._tool.failing_status)
        plan = json.loads(process.with_name("plan.json").read_bytes())
        if plan["collect_only"] and recording.collected is not None:  # Some runners list their tests by running them.
            recording.attempts = {name: recording.attempts[name] for name in recording.unloaded}
            recording.orders = []
        recording.missing = [test for test in plan["select"] or () if test not in recording.attempts]
        for test in {*plan["expected"], *plan["without"]} & recording.failures.keys():
            # A crash that could not be stepped over still hides the tests after it.
            if not (recording.attempts[test].crashed and test in recording.unloaded):
                recording.attempts[test], recording.final[test] = Attempt("xfailed"), "xfailed"
        if plan.get("task", {}).get("alone") is False and not (plan["collect_only"] or self._tool.takes_order):
            self._keeps_order = self._keeps_order and self._is_in_first_order(recording)
        recording.concurrent = self._tool.is_concurrent(recording.collected or ())
        recording.gates += [f"the tests in {name}" for name in recording.unloaded]
        return recording

    def _is_in_first_order(self, replay: Recording) -> bool:
        """A seed gives other tests another order. To keep it then would blame a change for an old polluter."""

        def orders(recording: Recording | None) -> dict[str, list[str]]:
            found: dict[str, list[str]] = {}
            for test in (recording and recording.collected) or ():
                found.setdefault(unit_of(test) if self._tool.replays_units else "", []).append(test)
            return found

        return orders(replay).items() <= orders(self.first).items()

    def launch(self, request: RunPlan, site: CheckoutPaths, env: dict[str, str], folder: Path) -> Launch:
        start, tool, cwd = self.invocation, self._tool, Path(site.moved(self.invocation.cwd))
        if request.collect_only and self.first and tool.replays_units and not self._lists_base:
            # A replay runs whole units, which gives the base its own order without a list of its tests.
            return Launch(argv=[entrance.gate(folder)[0], "-I", "-S", "-c", ""], cwd=cwd, env=env)
        gates = folder / entrance.FOLDER
        gates.mkdir()
        if request.select is None and (request.expected or request.without):
            self._excused = [*request.expected, *request.without]
        drawn = str(Random(f"{start.hash_seed} {request.conditions.seed}").randrange(1, 2**32))
        first_order = self._keeps_order or not request.conditions.seed
        env = probe.inject(
            env,
            gates,
            drawn if request.conditions.seed else start.hash_seed,
            tool=start.tool,
            home=site.home,
            root=site.root,
            shared=site.shared,
            call=start.call,
            seed=start.seed if first_order else Random(f"{start.seed} {request.conditions.seed}").randrange(1, 2**31),
            rerun=True,
            select=None if request.select is None else list(request.select),
            without=list(request.without),
            expected=list(request.expected),
            skip=dict(request.skip),
            collect_only=request.collect_only,
            test_timeout=request.test_timeout,
            task=self._task(request)
            | {"extra": tool.facts(request.select or ()), "python": site.python, "first_order": first_order},
        )
        shutil.copy(gates / "plan.json", folder)  # The probe looks there if the tests import pytest, as PyTorch's do.
        argv = [site.python if site.python and word == tool.python else site.moved(word) for word in start.argv]
        gate = entrance.gate(gates) if tool.needs_gate else []
        return Launch(argv=[*gate, *argv], cwd=cwd, env=env | {"ALIBI_PROBE": str(folder)})

    def _task(self, request: RunPlan) -> dict[str, Any]:
        if request.select is None:
            return {"expected": self._excused}
        groups = [name for name in request.load or () if name not in request.select]
        if not request.select and request.load is None and self.first:
            groups = self.first.unloaded
        return {
            "tests": [test for test in request.select if test not in request.skip or self._tool.replays_units],
            "units": list(dict.fromkeys(map(unit_of, [*request.select, *groups]))),
            "whole": (bool(groups) or request.load is None) and self._tool.replays_units,
            # What a unit fails by itself may show only when its excused tests are left out.
            "expected": [] if request.select else self._excused,
            "alone": request.load is not None,
        }

    def after(self, plan: RunPlan, recording: Recording) -> Shimmed:
        return self

    def source(self, test: str) -> tuple[Path, str]:
        return self.names_from / unit_of(test).lstrip("/"), ""

    def typed_variables(self) -> Mapping[str, str]:
        names = [name for name in _TYPED_VARIABLES if self.env.get(name) not in (None, "", os.environ.get(name))]
        top = Path(os.path.relpath(self.names_from, self.cwd)).as_posix()
        return {name: self.env[name].replace(str(self.names_from), top) for name in names}

    def reproduce(self, tests: Sequence[str], home: Path, variables: Mapping[str, str], *, times: int = 1) -> str:
        words = self._tool.command(tests) if tests else self._tool.whole_command()
        if times > 1 and self._tool.is_recognised:
            words = ["alibi", "rerun", *tests, "--times", str(times), "--", *words]
        folder = Path(os.path.relpath(self.cwd, home)).as_posix()
        top = Path(os.path.relpath(home, self.cwd)).as_posix()
        lead = [f"cd {shlex.quote(folder)} &&"] * (folder != ".")
        lead += [f"{name}={text}" for name, text in variables.items()]
        path = self.env.get("PYTHONPATH", "")
        if self.python and path and (str(home) in path or path != os.environ.get("PYTHONPATH")):
            lead.append(f"PYTHONPATH={shlex.quote(path.replace(str(home), top))}")
        return " ".join([*lead, shlex.join(word.replace(str(home), top) for word in words)])
