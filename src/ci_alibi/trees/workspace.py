"""The throwaway checkouts in which reruns happen, one for each tree."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ci_alibi.model.evidence import Doubt
from ci_alibi.model.run import BASE, HEAD, Tree
from ci_alibi.runners import probe
from ci_alibi.runners.interface import CheckoutPaths, Runner
from ci_alibi.system.git import GitError
from ci_alibi.system.process import Deadline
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
from ci_alibi.trees.opened_files import Opened
from ci_alibi.trees.verify import BaseCheck, HeadCheck, Use

# Files through which a step speaks to the runner. A rerun has nothing to tell it.
_RUNNER_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|rb|c|cc|cpp|h)$")


@dataclass(frozen=True, eq=False)
class PreparedTree:
    """A tree that is checked out and set up."""

    tree: Tree
    checkout: Checkout
    moves: Sequence[tuple[Path, Path]] = ()
    """Installed copies of the project, and their stand-ins."""
    variables: dict[str, str] = field(default_factory=dict)
    check: BaseCheck | None = None
    """For every tree but the head."""

    @property
    def paths(self) -> CheckoutPaths:
        return self.checkout.paths


class Workspace:
    """The checkouts for one start of a test runner in the user's command."""

    def __init__(self, config: JobConfig, runner: Runner, since: float | None, wrapper: str) -> None:
        self._config = config
        self._runner = runner
        self.since = since or time.time()
        self.after_a_run = since is not None
        self._wrapper = wrapper
        self.folder = subfolder(config.copies.folder, "w")
        self.temp = config.scratch / "t"  # Short, because a socket's path has at most about 100 characters.
        self._ours = (config.scratch, config.copies.folder, probe.HOME)
        self._head_check = HeadCheck(
            since=self.since, ours=self._ours, env=runner.env, in_repository=config.base.has_word
        )
        self._changes: dict[Tree, Change | NoBase] = {}
        self._prepared: dict[Tree, PreparedTree | NoBase] = {}

    @cached_property
    def inventory(self) -> Inventory:
        config, repository = self._config, self._config.base.repository
        found = take_inventory(config.home, repository, self.since, config.scratch)
        if repository and self.after_a_run:
            undo_first_run(found, repository, self.since, config.scratch)
        return found

    def change(self, tree: Tree = BASE) -> Change | NoBase:
        """The files in which the head differs from `tree`."""
        if tree not in self._changes:
            try:
                commit, repository = tree.commit or self._config.base.commit(), self._config.base.repository
                assert repository
                self._changes[tree] = read_change(repository, commit, self.inventory, subfolder(self.folder, "old"))
            except NoBase as why:
                self._changes[tree] = why
        return self._changes[tree]

    def prepared(self, tree: Tree, deadline: Deadline) -> PreparedTree:
        """Made at the first call for each tree. Raises NoBase."""
        if tree not in self._prepared:
            try:
                self._prepared[tree] = self._prepare_head() if tree == HEAD else self._prepare_other(tree, deadline)
            except NoBase as why:
                self._prepared[tree] = why
        if isinstance(found := self._prepared[tree], NoBase):
            raise found
        return found

    def fresh_env(self, prepared: PreparedTree) -> dict[str, str]:
        """Put the checkout back as it was, and return the first run's environment as it applies there."""
        prepared.checkout.restore()
        remove(self.temp)
        self.temp.mkdir(exist_ok=True)
        env = {name: prepared.paths.moved(value) for name, value in self._runner.env.items()}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temp))
        env |= {name: str(self.folder / name) for name in _RUNNER_FILES if name in env}
        env["COVERAGE_FILE"] = str(self.folder / "coverage")
        return env | self._caches.stand_ins(self.folder / "caches") | prepared.variables

    def was_written(self, prepared: PreparedTree) -> bool:
        """Whether a run has left something that `fresh_env` will take away."""
        return prepared.checkout.restore() or any(self.temp.iterdir())

    def doubt(self, prepared: PreparedTree, uses: Sequence[Use], started: float, opened: Opened) -> Doubt | None:
        """Why a run that began at `started` may not have tested its tree."""
        # File times come from a coarser clock than ours, so a file of this very run can seem a little older than it.
        started -= 0.005
        if prepared.check:
            return prepared.check.doubt(uses, opened) or self._head_check.doubt_on_base(uses, started)
        others = [each.paths.root for each in self._prepared.values() if isinstance(each, PreparedTree) and each.check]
        return self._head_check.doubt(uses, started, others)

    @cached_property
    def _caches(self) -> Caches:
        env = self._runner.env if self.after_a_run else {}
        return Caches(env, self.since, {self._config.home, *self._ours})

    def _check_out(self, tree: Tree, sources: dict[str, Path], commit: str | None) -> Checkout:
        home, repository = self._config.home, self._config.base.repository
        # The names are equally long, as a message that is cut to a length can hold the path.
        name = f"b{len(self._prepared):03}" if tree.commit else tree.side
        shared = tuple(home / folder for folder in self.inventory.shared)
        paths = CheckoutPaths(home=home, root=self.folder / name / home.name, shared=shared)
        paths.root.mkdir(parents=True)
        if repository and commit:
            with suppress(GitError):
                repository.borrow(paths.root, commit)
        checkout = Checkout(paths, sources, list(self.inventory.folders))
        checkout.reset_bytecode(self.since)
        return checkout

    def _prepare_head(self) -> PreparedTree:
        found, repository = self.inventory, self._config.base.repository
        sources = found.ignored | found.untracked | found.tracked
        return PreparedTree(HEAD, self._check_out(HEAD, sources, repository.head if repository else None))

    def _prepare_other(self, tree: Tree, deadline: Deadline) -> PreparedTree:
        if isinstance(change := self.change(tree), NoBase):
            raise change
        found = self.inventory
        copies = InstalledCopies(change, found, self._runner.import_path)
        if script := self._config.base_setup:
            build = self._build(tree, change, script, deadline)
            checkout, variables, borrowed = build.checkout, build.variables, build.borrowed
            checkout.sources = dict(build.sources)
            self._head_check.setup_times.append(build.seconds)
        else:
            checkout, variables, borrowed = self._unbuilt(tree, change), {}, []
        # A file that git neither tracks nor ignores may be a part of the change that is not committed yet.
        products = found.ignored | {name: path for name, path in found.untracked.items() if not _is_source(name)}
        lent = {name: path for name, path in products.items() if name not in checkout.sources}
        checkout.sources |= lent
        moves = copies.rewind(self.folder)
        check = BaseCheck(
            change=change,
            inventory=found,
            root=checkout.paths.root,
            ours=self._ours,
            since=self.since,
            lent=set(lent),
            installed=copies.files(),
            standing_doubt=self._standing_doubt(change),
            borrowed=borrowed,
        )
        return PreparedTree(tree, checkout, moves, variables, check)

    def _standing_doubt(self, change: Change) -> str | None:
        if scripts := inputs.wrappers(change, self._wrapper):
            return f"The change touches {scripts[0]}, which starts the tests and so shapes the base's runs too."
        if settings := next(inputs.exported(change, self._runner.env), None):
            return f"The change touches {settings}, from which the job seems to set variables for the base's runs too."
        built = [name for name in inputs.build_inputs(change) if not self._runner.builds(name)]
        if built and not self._config.base_setup:
            return f"The change touches {built[0]}, which an earlier step may have built, installed or applied."
        return None

    def _unbuilt(self, tree: Tree, change: Change) -> Checkout:
        sources = {name: path for name, path in self.inventory.tracked.items() if name not in change}
        sources |= {name: versions.base for name, versions in change.items() if versions.base}
        return self._check_out(tree, sources, tree.commit or self._config.base.known)

    def _build(self, tree: Tree, change: Change, script: str, deadline: Deadline) -> Build:
        """Made once a job. Only another interpreter needs another, for an environment of its own."""
        builds = self._config.builds.setdefault(tree, {})
        key = self._runner.python or next(iter(builds), None)
        if key not in builds:
            try:
                builds[key] = self._set_up(tree, change, script, deadline)
            except NoBase as why:
                builds[key] = why
        if isinstance(build := builds[key], NoBase):
            raise build
        return build

    def _set_up(self, tree: Tree, change: Change, script: str, deadline: Deadline) -> Build:
        config, python, checkout = self._config, self._runner.python, self._unbuilt(tree, change)
        config.say("setting up the base")
        folder, variables = subfolder(self.folder, "setup"), {}
        own = OwnEnvironment(python, folder / "env", change, config.env, deadline) if python else None
        if own:
            variables = own.variables({"PATH": checkout.paths.moved(self._runner.env.get("PATH", ""))})
            checkout.paths = replace(checkout.paths, python=own.python)
        env = self.fresh_env(PreparedTree(tree, checkout, variables=variables))
        if own:  # pip obeys this whichever environment's pip the script calls.
            env["PIP_PYTHON"] = own.python
        own_node_modules(checkout.paths, script)
        script = checkout.paths.moved(own.adapt(script) if own else script)
        cwd, began = Path(checkout.paths.moved(str(Path.cwd()))), time.time() - 0.01
        try:
            run_setup(script, cwd, env, folder / "log", deadline.left)
        finally:
            self._head_check.setup_times.append(seconds := (began, time.time()))
        checkout.adopt(subfolder(folder, "built"))
        if own:
            own.complete()
        borrowed = own.borrowed if own else []
        return Build(
            checkout=checkout, sources=dict(checkout.sources), variables=variables, borrowed=borrowed, seconds=seconds
        )


def _is_source(name: str) -> bool:
    return bool(_SOURCE.search(name)) and not inputs.is_metadata(name)
