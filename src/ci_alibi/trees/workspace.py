"""The two throwaway checkouts in which reruns happen: one of the tested tree, one of the base."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ci_alibi.model.result import Side
from ci_alibi.runners import probe
from ci_alibi.runners.interface import CheckoutPaths, Runner
from ci_alibi.system.git import GitError
from ci_alibi.system.scratch import remove, subfolder
from ci_alibi.trees import inputs
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.base_setup import Build, OwnEnvironment, own_node_modules, run_setup
from ci_alibi.trees.caches import Caches
from ci_alibi.trees.change import Change, read_change
from ci_alibi.trees.checkout import Checkout
from ci_alibi.trees.config import JobConfig
from ci_alibi.trees.installed import InstalledCopies
from ci_alibi.trees.inventory import Inventory, take_inventory, undo_first_run
from ci_alibi.trees.verify import BaseCheck, HeadCheck

# Files through which a step speaks to the runner. A rerun has nothing to tell it.
_RUNNER_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|rb|c|cc|cpp|h)$")


@dataclass
class PreparedTree:
    mirror: Checkout
    moves: list[tuple[Path, Path]] = field(default_factory=list)
    """Installed copies of the project, and their stand-ins."""
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def site(self) -> CheckoutPaths:
        return self.mirror.site


class Workspace:
    def __init__(self, venue: JobConfig, runner: Runner, since: float | None, wrapper: str) -> None:
        self._venue = venue
        self._runner = runner
        self.since = since or time.time()
        self.after_a_run = since is not None
        self._wrapper = wrapper
        self.folder = subfolder(venue.copies.folder, "w")
        self.temp = venue.scratch / "t"  # Short, because a socket's path has at most about 100 characters.
        self._ours = (venue.scratch, venue.copies.folder, probe.HOME)
        self.head_check = HeadCheck(
            since=self.since, ours=self._ours, env=runner.env, in_repository=venue.base.has_word
        )
        self.base_check: BaseCheck | None = None

    def root(self, side: Side) -> Path:
        if side == "base" and self.base_check:  # An earlier runner of this job may have built it.
            return self.base_check.root
        return self.folder / side / self._venue.home.name

    @cached_property
    def inventory(self) -> Inventory:
        venue, repository = self._venue, self._venue.base.repository
        found = take_inventory(venue.home, repository, self.since, venue.scratch)
        if repository and self.after_a_run:
            undo_first_run(found, repository, self.since, venue.scratch)
        return found

    @cached_property
    def _caches(self) -> Caches:
        env = self._runner.env if self.after_a_run else {}
        return Caches(env, self.since, {self._venue.home, *self._ours})

    def checkout(self, side: Side) -> PreparedTree:
        """Raises NoBase."""
        found = self._head if side == "head" else self._base
        if isinstance(found, NoBase):
            raise found
        return found

    @cached_property
    def change(self) -> Change | NoBase:
        base = self._venue.base
        try:
            commit = base.commit()
            assert base.repository
            return read_change(base.repository, commit, self.inventory, subfolder(self.folder, "old"))
        except NoBase as why:
            return why

    def fresh_env(self, checkout: PreparedTree) -> dict[str, str]:
        """Put the checkout back as it was, and return the first run's environment as it applies there."""
        checkout.mirror.restore()
        remove(self.temp)
        self.temp.mkdir(exist_ok=True)
        env = {name: checkout.site.moved(value) for name, value in self._runner.env.items()}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temp))
        env |= {name: str(self.folder / name) for name in _RUNNER_FILES if name in env}
        env["COVERAGE_FILE"] = str(self.folder / "coverage")
        return env | self._caches.stand_ins(self.folder / "caches") | checkout.variables

    def was_written(self, side: Side) -> bool:
        """Whether a run has left something that `fresh_env` will take away."""
        return self.checkout(side).mirror.restore() or any(self.temp.iterdir())

    def _mirror(self, side: Side, sources: dict[str, Path], commit: str | None) -> Checkout:
        home, repository = self._venue.home, self._venue.base.repository
        site = CheckoutPaths(
            home=home, root=self.root(side), shared=tuple(home / name for name in self.inventory.shared)
        )
        site.root.mkdir(parents=True)
        if repository and commit:
            with suppress(GitError):
                repository.borrow(site.root, commit)
        mirror = Checkout(site, sources, list(self.inventory.folders))
        mirror.reset_bytecode(self.since)
        return mirror

    @cached_property
    def _head(self) -> PreparedTree:
        found, repository = self.inventory, self._venue.base.repository
        sources = found.ignored | found.untracked | found.tracked
        return PreparedTree(self._mirror("head", sources, repository.head if repository else None))

    @cached_property
    def _base(self) -> PreparedTree | NoBase:
        try:
            return self.change if isinstance(self.change, NoBase) else self._make_base(self.change)
        except NoBase as why:
            return why

    def _make_base(self, change: Change) -> PreparedTree:
        found, venue = self.inventory, self._venue
        copies, borrowed = InstalledCopies(change, found, self._runner.import_path), []
        if venue.base_setup:
            build = self._build(change, venue.base_setup)
            build.mirror.sources, borrowed = dict(build.sources), build.borrowed
            checkout, self.head_check.setup_time = PreparedTree(build.mirror, variables=build.variables), build.seconds
        else:
            checkout = self._unbuilt_base(change)
        # A file that git neither tracks nor ignores may be a part of the change that is not committed yet.
        products = found.ignored | {name: path for name, path in found.untracked.items() if not _is_source(name)}
        lent = {name: path for name, path in products.items() if name not in checkout.mirror.sources}
        checkout.mirror.sources |= lent
        checkout.moves = copies.rewind(self.folder)
        self.base_check = BaseCheck(
            change=change,
            inventory=found,
            root=checkout.site.root,
            ours=self._ours,
            since=self.since,
            lent=set(lent),
            installed=copies.files(),
            standing_doubt=self._standing_doubt(change),
            borrowed=borrowed,
        )
        return checkout

    def _standing_doubt(self, change: Change) -> str | None:
        if scripts := inputs.wrappers(change, self._wrapper):
            return f"The change touches {scripts[0]}, which starts the tests and so shapes the base's runs too."
        if settings := next(inputs.exported(change, self._runner.env), None):
            return f"The change touches {settings}, from which the job seems to set variables for the base's runs too."
        built = [name for name in inputs.build_inputs(change) if not self._runner.builds(name)]
        if built and not self._venue.base_setup:
            return f"The change touches {built[0]}, which an earlier step may have built, installed or applied."
        return None

    def _unbuilt_base(self, change: Change) -> PreparedTree:
        sources = {name: path for name, path in self.inventory.tracked.items() if name not in change}
        sources |= {name: versions.base for name, versions in change.items() if versions.base}
        return PreparedTree(self._mirror("base", sources, self._venue.base.known))

    def _build(self, change: Change, script: str) -> Build:
        """Made once a job. Only another interpreter needs another, for an environment of its own."""
        builds, python = self._venue.builds, self._runner.python
        key = python or next(iter(builds), None)
        if key not in builds:
            try:
                builds[key] = self._set_up(self._unbuilt_base(change), change, script)
            except NoBase as why:
                builds[key] = why
        if isinstance(build := builds[key], NoBase):
            raise build
        return build

    def _set_up(self, checkout: PreparedTree, change: Change, script: str) -> Build:
        venue, python = self._venue, self._runner.python
        venue.say("setting up the base")
        own = OwnEnvironment(python, self.folder / "env", change, venue.env, venue.budget) if python else None
        if own:
            checkout.variables = own.variables({"PATH": checkout.site.moved(self._runner.env.get("PATH", ""))})
            checkout.mirror.site = replace(checkout.site, python=own.python)
        # pip obeys PIP_PYTHON whichever environment's pip the script calls.
        env = self.fresh_env(checkout) | ({"PIP_PYTHON": own.python} if own else {})
        own_node_modules(checkout.site, script)
        script = checkout.site.moved(own.adapt(script) if own else script)
        cwd, start = Path(checkout.site.moved(str(Path.cwd()))), time.time()
        try:
            run_setup(script, cwd, env, self.folder / "setup.log", venue.budget.left)
        finally:
            self.head_check.setup_time = (start - 0.01, time.time())
        checkout.mirror.adopt(subfolder(self.folder, "built"))
        if own:
            own.complete()
        return Build(
            mirror=checkout.mirror,
            sources=dict(checkout.mirror.sources),
            variables=checkout.variables,
            borrowed=own.borrowed if own else [],
            seconds=self.head_check.setup_time,
        )


def _is_source(name: str) -> bool:
    return bool(_SOURCE.search(name)) and not inputs.is_metadata(name)
