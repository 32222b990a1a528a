"""Performs one rerun, on either commit, and verifies what it tested."""

from __future__ import annotations

import json
import re
import shlex
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.model.evidence import Doubt
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side
from ci_alibi.rerun.fork_server import ForkServer, ServerLost
from ci_alibi.rerun.fork_servers import ForkServers
from ci_alibi.rerun.observation import Observation
from ci_alibi.runners import probe
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths, Runner, RunPlan
from ci_alibi.system.errors import NO_ROOM, AlibiError
from ci_alibi.system.git import GitError
from ci_alibi.system.process import Launch, ProcessTree, log_end
from ci_alibi.system.scratch import check_room, remove, subfolder
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.config import JobConfig
from ci_alibi.trees.opened_files import Opened, watch_opens
from ci_alibi.trees.verify import read_uses
from ci_alibi.trees.workspace import Workspace

_HARMLESS = re.compile(
    r"(TZ|LANG|LANGUAGE|NODE_ENV|PYTHON(HASHSEED|WARNINGS|IOENCODING)|PYTORCH_OPINFO_SAMPLE_INPUT_INDEX)=.*"
    r"|\w+=(?i:\w{0,3}|true|false)"
)


class Lab:
    def __init__(self, venue: JobConfig, runner: Runner, since: float | None, wrapper: str = "") -> None:
        """`since` is when the first run began, if there was one. `wrapper` is the command less the runner's part."""
        self.venue = venue
        self.runner = runner
        self.workspace = Workspace(venue, runner, since, wrapper)
        self.pool = ForkServers(
            prepare=self._prepare, await_ready=self._await, was_written=self.workspace.was_written, files=self.files
        )
        venue.closing.callback(self.pool.close)

    def observe(self, side: Side, request: RunPlan) -> Observation:
        """A run that cannot be made shows nothing. A checkout that cannot be copied ends the job."""
        self.workspace.checkout("head")
        try:
            try:
                if chosen := self.pool.choose(side, request):
                    return self._observe(side, request, *chosen)
            except (ServerLost, ConnectionError):
                self.pool.give_up(request)
            return self._observe(side, replace(request, preload=(), hold=None), None, False)
        except (NoBase, GitError, AlibiError, OSError) as why:
            if isinstance(why, OSError) and why.errno in NO_ROOM:
                raise
            return Observation(side=side, recording=Recording(), trouble=str(why))
        finally:
            check_room(self.venue.scratch, self.venue.copies.folder)

    def reproduce(self, tests: Sequence[str], *, times: int = 1) -> str:
        """The command that runs these tests. It has a variable's value only where that is known to be no secret."""
        variables = {
            name: shlex.quote(value) if self._is_public(name, value) else f'"${name}"'
            for name, value in self.runner.typed_variables().items()
        }
        return self.runner.reproduce(tests, self.venue.home, variables, times=times)

    def _is_public(self, name: str, value: str) -> bool:
        return bool(_HARMLESS.fullmatch(f"{name}={value}")) or self.venue.base.has_word(value)

    def files(self, request: RunPlan) -> Hashable:
        """Tells apart the requests that load different files."""
        return request.load is not None and frozenset(self.runner.source(test)[0] for test in request.load)

    def _prepare(self, side: Side, request: RunPlan) -> tuple[Launch, Path]:
        space, checkout = self.workspace, self.workspace.checkout(side)
        if request.cold:
            checkout.mirror.reset_bytecode(space.since)
        site, folder = checkout.site, subfolder(space.folder, "run")
        moves = [*checkout.moves, *((shared, shared) for shared in site.shared), (site.home, site.root)]
        orders = {
            "moves": moves,
            "unseen_bytecode": request.cold and [space.since, time.time()],
            "own_volume": self.venue.copies.misplaced and site.root,
        }
        (folder / "moves.json").write_text(json.dumps(orders, default=str), encoding="utf-8")
        env = probe.on_path(space.fresh_env(checkout)) | {"ALIBI_WATCH": str(folder)}
        return self.runner.launch(request, site, env, folder), folder

    def _await(self, side: Side, parent: ForkServer) -> None:
        try:
            first_time = parent.await_ready(self.venue.budget.left)
            if first_time and self._doubt(side, parent.folder, parent.started, Opened()):
                raise ServerLost
        except BaseException:
            parent.kill()
            raise

    def _observe(self, side: Side, request: RunPlan, parent: ForkServer | None, fork: bool) -> Observation:
        space, checkout, clock = self.workspace, self.workspace.checkout(side), time.monotonic()
        launch, folder = self._prepare(side, request)
        check = space.base_check if side == "base" else None
        started = time.time()
        with watch_opens(check.watched_files() if check else {}) as opened:
            status = self._perform(launch, folder / "log", parent, fork)
        said = log_end(folder / "log")
        noise = checkout.site.noise(self.runner.env, space.temp)
        noise = replace(noise, places={**noise.places, **{str(new): str(old) for old, new in checkout.moves}})
        recording = self.runner.read(folder, status, checkout.site, noise)
        self.runner = self.runner.after(request, recording)
        if status is None:  # We stopped it, so the test that was running did not crash.
            recording.attempts = {test: each for test, each in recording.attempts.items() if not each.crashed}
        seen = Observation(
            side=side,
            recording=recording,
            status=status,
            trouble="The budget ended." if status is None else self._last_words(said, checkout.site, recording),
            doubt=self._doubt(side, folder, started, opened),
            seconds=time.monotonic() - clock,
            forked=fork,
        )
        remove(folder)
        return seen

    def _perform(self, launch: Launch, log: Path, parent: ForkServer | None, fork: bool) -> int | None:
        if parent:
            return parent.perform(launch, log, self.venue.budget.left, fork=fork)
        with ProcessTree(launch, log) as tree:
            return tree.wait(self.venue.budget.left)

    def _doubt(self, side: Side, folder: Path, started: float, opened: Opened) -> Doubt | None:
        space, uses = self.workspace, read_uses(folder)
        # File times come from a coarser clock than ours, so a file of this very run can seem a little older than it.
        started -= 0.005
        if side == "base":
            assert space.base_check
            return space.base_check.doubt(uses, opened) or space.head_check.doubt_on_base(uses, started)
        return space.head_check.doubt(uses, started, space.root("base"))

    def _last_words(self, said: str, site: CheckoutPaths, recording: Recording) -> str:
        if recording.ending and recording.ending.explained:
            return ""
        lines = said[-2000:].splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        return Display(site).tidy((errors or lines or [""])[-1].strip())[:300]

    def base_lacks(self, test: str) -> bool:
        """Whether the base's source shows, without a run, that the test is new."""
        change, source = self.workspace.change, self.runner.source(test)
        if isinstance(change, NoBase) or not source[0].is_relative_to(self.venue.home):
            return False
        name = source[0].relative_to(self.venue.home).as_posix()
        if name not in change:
            return name in self.workspace.inventory.untracked
        head, base, word = change[name].head, change[name].base, source[1].encode()
        return base is None or bool(head and word in head.read_bytes() and word not in base.read_bytes())
