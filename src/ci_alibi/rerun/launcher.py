"""Starts the test runner once in a checkout of a tree, and verifies what it tested."""

from __future__ import annotations

import json
import re
import shlex
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.model.recording import Recording
from ci_alibi.model.run import HEAD, RunResult, Tree
from ci_alibi.rerun.fork_servers import ForkServer, ForkServers, ServerLost
from ci_alibi.rerun.scheduler import BUDGET_ENDED
from ci_alibi.runners import probe
from ci_alibi.runners.interface import CheckoutPaths, Runner, RunPlan
from ci_alibi.system.errors import NO_ROOM, AlibiError
from ci_alibi.system.git import GitError
from ci_alibi.system.process import Deadline, Launch, ProcessTree, log_end
from ci_alibi.system.scratch import check_room, remove, subfolder
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.config import JobConfig
from ci_alibi.trees.opened_files import Opened, watch_opens
from ci_alibi.trees.verify import read_uses
from ci_alibi.trees.workspace import PreparedTree, Workspace

_HARMLESS = re.compile(
    r"(TZ|LANG|LANGUAGE|NODE_ENV|PYTHON(HASHSEED|WARNINGS|IOENCODING)|PYTORCH_OPINFO_SAMPLE_INPUT_INDEX)=.*"
    r"|\w+=(?i:\w{0,3}|true|false)"
)


class Launcher:
    def __init__(self, config: JobConfig, runner: Runner, since: float | None, wrapper: str = "") -> None:
        """`since` is when the first run began, if there was one. `wrapper` is the command less the runner's part."""
        self.config = config
        self.runner = runner
        self.workspace = Workspace(config, runner, since, wrapper)
        self.servers = ForkServers(
            prepare=self._prepare, await_ready=self._await, was_written=self.workspace.was_written, files=self.files
        )
        config.closing.callback(self.servers.close)

    def run(self, tree: Tree, plan: RunPlan, deadline: Deadline) -> RunResult:
        """A run that cannot be made shows nothing. A checkout that cannot be copied ends the job."""
        self.workspace.prepared(HEAD, deadline)
        try:
            prepared = self.workspace.prepared(tree, deadline)
            try:
                if chosen := self.servers.choose(prepared, plan, deadline):
                    return self._run(prepared, plan, deadline, *chosen)
            except (ServerLost, ConnectionError):
                self.servers.give_up(plan)
            return self._run(prepared, replace(plan, preload=(), after_collection=None), deadline, None, False)
        except (NoBase, GitError, AlibiError, OSError) as why:
            if isinstance(why, OSError) and why.errno in NO_ROOM:
                raise
            return RunResult(tree=tree, trouble=str(why))
        finally:
            check_room(self.config.scratch, self.config.copies.folder)

    def start_server(self, tree: Tree, plan: RunPlan, deadline: Deadline) -> bool:
        """Start the fork server for such runs. Says whether there is one."""
        prepared = self.workspace.prepared(tree, deadline)
        if plan.after_collection:
            return self.servers.collect(prepared, plan, deadline)
        self.servers.warm_up(prepared, plan)
        return self.servers.any_has_imported

    def reproduce(self, tests: Sequence[str], *, times: int = 1) -> str:
        """The command that runs these tests. It has a variable's value only where that is known to be no secret."""
        variables = {
            name: shlex.quote(value) if self._is_public(name, value) else f'"${name}"'
            for name, value in self.runner.typed_variables().items()
        }
        return self.runner.reproduce(tests, self.config.home, variables, times=times)

    def _is_public(self, name: str, value: str) -> bool:
        return bool(_HARMLESS.fullmatch(f"{name}={value}")) or self.config.base.has_word(value)

    def files(self, plan: RunPlan) -> Hashable:
        """Tells apart the plans that load different files."""
        return plan.load is not None and frozenset(self.runner.source(test)[0] for test in plan.load)

    def _prepare(self, prepared: PreparedTree, plan: RunPlan) -> tuple[Launch, Path]:
        workspace, paths = self.workspace, prepared.paths
        if plan.cold:
            prepared.checkout.reset_bytecode(workspace.since)
        folder = subfolder(workspace.folder, "run")
        orders = {
            "moves": [*prepared.moves, *((shared, shared) for shared in paths.shared), (paths.home, paths.root)],
            "unseen_bytecode": plan.cold and [workspace.since, time.time()],
            "own_volume": self.config.copies.misplaced and paths.root,
        }
        (folder / "moves.json").write_text(json.dumps(orders, default=str), encoding="utf-8")
        env = probe.on_path(workspace.fresh_env(prepared)) | {"ALIBI_WATCH": str(folder)}
        return self.runner.launch(plan, paths, env, folder), folder

    def _await(self, prepared: PreparedTree, server: ForkServer, deadline: Deadline) -> None:
        try:
            first_time = server.await_ready(deadline.left)
            if first_time and self.workspace.doubt(prepared, read_uses(server.folder), server.started, Opened()):
                raise ServerLost
        except BaseException:
            server.kill()
            raise

    def _run(
        self, prepared: PreparedTree, plan: RunPlan, deadline: Deadline, server: ForkServer | None, fork: bool
    ) -> RunResult:
        clock, paths = time.monotonic(), prepared.paths
        launch, folder = self._prepare(prepared, plan)
        started = time.time()
        with watch_opens(prepared.check.watched_files() if prepared.check else {}) as opened:
            if server:
                status = server.perform(launch, folder / "log", deadline.left, fork=fork)
            else:
                with ProcessTree(launch, folder / "log") as process:
                    status = process.wait(deadline.left)
        said = log_end(folder / "log")
        noise = paths.noise(self.runner.env, self.workspace.temp)
        noise = replace(noise, places={**noise.places, **{str(new): str(old) for old, new in prepared.moves}})
        recording = self.runner.read(folder, status, paths, noise)
        self.runner = self.runner.after(plan, recording)
        if status is None:  # We stopped it, so the test that was running did not crash.
            ended = {test: each for test, each in recording.attempts.items() if not each.crashed}
            recording = replace(recording, attempts=ended)
        result = RunResult(
            tree=prepared.tree,
            recording=recording,
            status=status,
            trouble=BUDGET_ENDED if status is None else _last_words(said, paths, recording),
            doubt=self.workspace.doubt(prepared, read_uses(folder), started, opened),
            seconds=time.monotonic() - clock,
            forked=fork,
        )
        remove(folder)
        return result


def _last_words(said: str, paths: CheckoutPaths, recording: Recording) -> str:
    if recording.ending and recording.ending.explained:
        return ""
    lines = said[-2000:].splitlines()
    errors = [line for line in lines if "error" in line.lower()]
    return paths.tidy((errors or lines or [""])[-1].strip())[:300]
