"""Performs one rerun, on either commit, and verifies what it tested."""

from __future__ import annotations

import json
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ci_alibi.errors import AlibiError
from ci_alibi.experiment.base import NoBase
from ci_alibi.experiment.forks import Held, Parent, ParentLost, Parents, can_fork
from ci_alibi.experiment.git import GitError
from ci_alibi.experiment.inventory import TooLarge
from ci_alibi.experiment.observation import Observation
from ci_alibi.experiment.process import Tree
from ci_alibi.experiment.scratch import remove, subfolder
from ci_alibi.experiment.tripwire import Tripped, tripwire
from ci_alibi.experiment.venue import Venue
from ci_alibi.experiment.verify import read_uses
from ci_alibi.experiment.workspace import Workspace
from ci_alibi.frameworks import probe
from ci_alibi.frameworks.display import Display
from ci_alibi.frameworks.interface import Launch, Request, Runner, Site
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side


class Lab:
    def __init__(self, venue: Venue, runner: Runner, since: float | None, wrapper: str = "") -> None:
        """`since` is when the first run began, if there was one. `wrapper` is the command less the runner's part."""
        self.venue = venue
        self.runner = runner
        self.workspace = Workspace(venue, runner, since, wrapper)
        self._parents = Parents()
        self._held: Held | None = None
        self._unsafe: set[Hashable] = set()
        venue.closing.callback(self.rest)

    def rest(self) -> None:
        """End the processes that fork."""
        self._release()
        self._parents.close()

    def observe(self, side: Side, request: Request) -> Observation:
        try:
            if request.hold and self.hold(side, request):
                with suppress(ParentLost, ConnectionError):
                    return self._observe(side, request, self._held)
            self._release()
            request = replace(request, hold=None)
            if self._may_fork(request):
                try:
                    return self._observe(side, request, self._await(side, self._parent(side, request)))
                except (ParentLost, ConnectionError):
                    self._unsafe.add(request.preload)
            return self._observe(side, replace(request, preload=()), None)
        except (NoBase, TooLarge, GitError, AlibiError, OSError) as why:
            return Observation(side=side, recording=Recording(), trouble=str(why))

    def hold(self, side: Side, request: Request) -> bool:
        """Have a process collect the request's files and wait there. False if its forks would not be like it."""
        files = request.load is not None and frozenset(self.runner.source(test)[0] for test in request.load)
        key = (side, request.draw, files)
        if self._held and self._held.key == key and self._held.alive:
            return True
        self._release()
        if key in self._unsafe or not can_fork():
            return False
        with suppress(ParentLost, NoBase, TooLarge, GitError, OSError):
            launch, folder = self._prepare(side, request)
            if launch.parent:
                self._held = Held(replace(launch, argv=launch.parent), folder, key)
                self._await(side, self._held)
                if not (self._held.has_company or self.workspace.was_written(side)):
                    return True
        self._release()
        self._unsafe.add(key)
        return False

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()

    def warm_up(self, side: Side, request: Request) -> None:
        """Start the request's parent now. It runs no test, so it can import while other runs go on."""
        with suppress(ParentLost, OSError):
            if self._may_fork(request):
                self._release()
                self._parent(side, request)

    @property
    def forks(self) -> bool:
        """Whether there is a parent to fork from."""
        return self._parents.any_alive

    def _may_fork(self, request: Request) -> bool:
        return bool(request.preload) and request.preload not in self._unsafe and can_fork()

    def _prepare(self, side: Side, request: Request) -> tuple[Launch, Path]:
        space, checkout = self.workspace, self.workspace.checkout(side)
        site, folder = checkout.site, subfolder(space.folder, "run")
        moves = [*checkout.moves, *((shared, shared) for shared in site.shared), (site.home, site.root)]
        (folder / "moves.json").write_text(json.dumps({"moves": moves}, default=str), encoding="utf-8")
        env = probe.on_path(space.fresh_env(checkout)) | {"ALIBI_WATCH": str(folder)}
        return self.runner.launch(request, site, env, folder), folder

    def _parent(self, side: Side, request: Request) -> Parent:
        key = (side, request.draw, request.preload)
        if known := self._parents.get(key):
            return known
        launch, folder = self._prepare(side, request)
        if not launch.parent:
            raise ParentLost
        return self._parents.add(key, Parent(replace(launch, argv=launch.parent), folder))

    def _await(self, side: Side, parent: Parent) -> Parent:
        first_time = parent.await_imports(self.venue.budget.left)
        if first_time and self._doubt(side, parent.folder, parent.started, Tripped()):
            parent.close()
            raise ParentLost
        return parent

    def _observe(self, side: Side, request: Request, parent: Parent | None) -> Observation:
        space, checkout, clock = self.workspace, self.workspace.checkout(side), time.monotonic()
        launch, folder = self._prepare(side, request)
        check = space.base_check if side == "base" else None
        started = time.time()
        with tripwire(check.wires() if check else {}) as tripped:
            status = self._perform(launch, folder / "log", request, parent)
        noise = checkout.site.noise(self.runner.env, space.temp)
        noise = replace(noise, places={**noise.places, **{str(new): str(old) for old, new in checkout.moves}})
        recording = self.runner.read(folder, status, checkout.site, noise)
        if status is None:  # We stopped it, so the test that was running did not crash.
            recording.attempts = {test: each for test, each in recording.attempts.items() if not each.crashed}
        seen = Observation(
            side=side,
            recording=recording,
            status=status,
            trouble="The budget ended." if status is None else self._last_words(folder, checkout.site, recording),
            doubt=self._doubt(side, folder, started, tripped),
            seconds=time.monotonic() - clock,
            forked=bool(parent) and request.hold != "itself",
        )
        remove(folder)
        return seen

    def _perform(self, launch: Launch, log: Path, request: Request, parent: Parent | None) -> int | None:
        if isinstance(parent, Held) and request.hold == "itself":
            return parent.run(launch, log, self.venue.budget.left)
        if parent:
            return parent.fork(launch, log, self.venue.budget.left)
        with Tree(launch, log) as tree:
            return tree.wait(self.venue.budget.left)

    def _doubt(self, side: Side, folder: Path, started: float, tripped: Tripped) -> str | None:
        space, uses = self.workspace, read_uses(folder)
        if side == "base":
            assert space.base_check
            return space.base_check.doubt(uses, tripped)
        # File times come from a coarser clock than ours, so a file of this very run can seem a little older than it.
        return space.head_check.doubt(uses, started - 0.005, space.root("base"))

    def _last_words(self, folder: Path, site: Site, recording: Recording) -> str:
        if recording.ending and recording.ending.explained:
            return ""
        lines = (folder / "log").read_bytes()[-2000:].decode("utf-8", "replace").strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        return Display(site, self.runner.env).tidy((errors or lines or [""])[-1].strip())[:300]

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
