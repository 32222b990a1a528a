"""Performs one rerun, on either commit, and says what it showed of each test."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ci_alibi.errors import AlibiError
from ci_alibi.experiment.base import NoBase
from ci_alibi.experiment.git import GitError
from ci_alibi.experiment.inventory import TooLarge
from ci_alibi.experiment.process import Tree
from ci_alibi.experiment.scratch import remove, subfolder
from ci_alibi.experiment.tripwire import Tripped, tripwire
from ci_alibi.experiment.venue import Venue
from ci_alibi.experiment.verify import read_uses
from ci_alibi.experiment.workspace import Checkout, Workspace
from ci_alibi.frameworks import probe
from ci_alibi.frameworks.display import Display
from ci_alibi.frameworks.interface import Request, Runner, Site
from ci_alibi.model.evidence import PASSED, Attempt
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Side


@dataclass(frozen=True, kw_only=True)
class Observation:
    side: Side
    recording: Recording
    status: int | None = None
    """None if the run never started, or was stopped."""
    trouble: str = ""
    """What kept it from a normal end."""
    doubt: str | None = None
    """Why it may not have tested the commit that it was meant to."""
    seconds: float = 0.0

    def attempt(self, test: str) -> Attempt:
        recording = self.recording
        found = recording.attempts.get(test) or (PASSED if test in recording.loaded else None)
        if found is None:
            return self._not_run(test)
        if self.doubt and self.side == "base" and found.failed:
            return replace(found, note=self.doubt)
        if self.doubt and self.side == "head" and found.passed:
            return Attempt("void", note=self.doubt)
        return found

    def _not_run(self, test: str) -> Attempt:
        recording = self.recording
        for name, attempt in recording.attempts.items():
            if name == "." or test.startswith((f"{name}::", f"{name}/")):
                if attempt.failed:
                    error = attempt.failures[0].message.rpartition("\n")[2]
                    return Attempt("void", note=f"On the {self.side}, {name} does not load: {error}")
                return Attempt("skipped")
        if recording.collected is not None and test not in recording.collected and recording.ending:
            return Attempt("absent")
        return Attempt("void", note=f"The run on the {self.side} ended early. {self.trouble}".strip())


class Lab:
    def __init__(self, venue: Venue, runner: Runner, since: float, wrapper: str = "") -> None:
        """`since` is when the first run began, and `wrapper` the part of the command that is not the runner's."""
        self.venue = venue
        self.runner = runner
        self.workspace = Workspace(venue, runner, since, wrapper)

    def observe(self, side: Side, request: Request) -> Observation:
        try:
            checkout = self.workspace.checkout(side)
            return self._observe(side, checkout, request)
        except (NoBase, TooLarge, GitError, AlibiError, OSError) as why:
            return Observation(side=side, recording=Recording(), trouble=str(why))

    def _observe(self, side: Side, checkout: Checkout, request: Request) -> Observation:
        space, site = self.workspace, checkout.site
        folder = subfolder(space.folder, "run")
        moves = [*checkout.moves, *((shared, shared) for shared in site.shared), (site.home, site.root)]
        (folder / "moves.json").write_text(json.dumps({"moves": moves}, default=str), encoding="utf-8")
        env = probe.on_path(space.fresh_env(checkout)) | {"ALIBI_WATCH": str(folder)}
        launch = self.runner.launch(request, site, env, folder)
        check = space.base_check if side == "base" else None
        started, clock = time.time(), time.monotonic()
        with tripwire(check.wires() if check else {}) as tripped, Tree(launch, folder / "log") as tree:
            status = tree.wait(self.venue.budget.left)
        noise = site.noise(self.runner.env, space.temp)
        noise = replace(noise, places={**noise.places, **{str(new): str(old) for old, new in checkout.moves}})
        recording = self.runner.read(folder, status, site, noise)
        if status is None:  # We stopped it, so the test that was running did not crash.
            recording.attempts = {test: each for test, each in recording.attempts.items() if not each.crashed}
        seen = Observation(
            side=side,
            recording=recording,
            status=status,
            trouble="The budget ended." if status is None else self._last_words(folder, site, recording),
            doubt=self._doubt(side, folder, started, tripped),
            seconds=time.monotonic() - clock,
        )
        remove(folder)
        return seen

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
