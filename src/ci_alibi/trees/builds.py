"""Sets a tree up in a checkout and an environment of its own, and lets the trees' services take turns."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_alibi.model.run import HEAD, Tree
from ci_alibi.runners import node_modules
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.system import masking
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.process import Deadline
from ci_alibi.system.scratch import born, last_change, subfolder
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.checkout import Checkout, check_out
from ci_alibi.trees.config import JobConfig
from ci_alibi.trees.environment import BIN, OUT_OF_TIME, Interpreter, OwnEnvironment, distributions, python_on
from ci_alibi.trees.setup import SetupRun, run_setup
from ci_alibi.trees.sources import Sources

# Files through which a step speaks to the runner. Another tree has nothing to tell it.
RUNNER_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_INSTALLS_PACKAGES = re.compile(r"\b(p?npm|yarn|bun) (.* )?(ci|i|install)\b|\byarn( -\S+)* *($|[;&|\n])")
_SHOWN_LINES = 30
_LONGEST_RESTORE_S = 3600


class SetupFailed(NoBase):
    def __init__(self, tree: Tree, run: SetupRun) -> None:
        last = masking.first(run.log.rpartition("\n")[2], 200)
        whose = "The change's set-up, run again after the base's," if tree == HEAD else "The base's set-up"
        super().__init__(OUT_OF_TIME if run.status is None else f"{whose} {run.ending}. {last}".strip())
        self.run = run


@dataclass(frozen=True, kw_only=True)
class Relocation:
    """Leads the job's paths and variables to a tree's own."""

    paths: CheckoutPaths
    places: Mapping[str, str]
    """Besides the checkout: the tests' environment, and the runner's temporary folder."""
    variables: Mapping[str, str]
    programs: Sequence[str]
    """Folders that go before the job's on PATH."""
    jobs_path: Sequence[str]

    def moved(self, text: str) -> str:
        for old in sorted(self.places, key=len, reverse=True):
            text = re.sub(rf"(?<![\w./]){re.escape(old)}(?![\w.@+-])", self.places[old].replace("\\", r"\\"), text)
        return self.paths.moved(text)

    def env(self, env: Mapping[str, str]) -> dict[str, str]:
        """What the test command put first on PATH stays first."""
        entries = env.get("PATH", "").split(os.pathsep)
        first = next((index for index, entry in enumerate(entries) if entry in self.jobs_path), len(entries))
        # The job's entries stay too, as an environment may hold other programs than Python's.
        path = [*map(self.moved, entries[:first]), *self.programs]
        path += [each for entry in entries[first:] for each in (self.moved(entry), self.paths.moved(entry))]
        moved = {name: self.moved(value) for name, value in env.items()}
        return {**moved, **self.variables, "PATH": os.pathsep.join(dict.fromkeys(path))}


@dataclass(frozen=True, kw_only=True)
class Build:
    """A tree as its set-up left it."""

    checkout: Checkout
    sources: Mapping[str, Path]
    relocation: Relocation
    run: SetupRun
    borrowed: Sequence[str]
    """Path prefixes of the job's packages that the change may have altered, and that the set-up did not install."""
    aliases: Mapping[str, str]


def built(config: JobConfig, sources: Sources, python: str | None, deadline: Deadline) -> Build:
    """Made once a job. Only another interpreter needs another, for an environment of its own. Raises NoBase."""
    builds = config.setups.builds
    key = (sources.tree, python) if python else next((each for each in builds if each[0] == sources.tree), None)
    key = key or (sources.tree, None)
    if key not in builds:
        try:
            builds[key] = _build(config, sources, python, deadline)
        except NoBase as why:
            builds[key] = why
    if isinstance(build := builds[key], NoBase):
        raise build
    return build


def take_turn(config: JobConfig, sources: Sources, python: str | None, deadline: Deadline) -> None:
    """Have this tree's services up, and no other's. Only its set-up knows how to start them, so that runs again."""
    setups = config.setups
    if setups.others_ran and setups.have_services:
        setups.stop_services(but=sources.tree)
        if (run := setups.latest(sources.tree)) and run.services and not run.services.processes():
            _build(config, sources, python, deadline)


def restore_head(config: JobConfig, sources: Sources, python: str | None) -> None:
    """For the rest of the user's command, so the budget does not bound it."""
    setups, deadline = config.setups, Deadline(time.monotonic() + _LONGEST_RESTORE_S)
    try:
        if setups.runs[-1][0] != HEAD:
            _build(config, sources, python, deadline)
        take_turn(config, sources, python, deadline)
    except NoBase as why:
        raise AlibiError(f"{why} The rest of the command needs it. Make `setup` fit to run twice.") from None


def _build(config: JobConfig, sources: Sources, python: str | None, deadline: Deadline) -> Build:
    tree, setups = sources.tree, config.setups
    script = (None if tree == HEAD else config.base_setup) or config.setup
    assert script
    config.say("setting up a copy of the change again" if tree == HEAD else "setting up the base")
    setups.stop_services()
    folder = subfolder(config.copies.folder, "w")
    checkout = _check_out(config, sources, folder, script)
    env = dict(setups.env or config.env)
    relocation, own = _environment(config, checkout, python, folder, env, deadline)
    packages = distributions(own.shared.sites) if own else []
    by_setup = [each for each in packages if setups.head and each.installed_at >= setups.head.began]
    # If the change cannot have altered them, the job's packages spare the installer its work.
    unsure = by_setup if sources.beyond_the_packages else [each for each in by_setup if each.is_from(config.home)]
    named = [each for each in packages if each.name in sources.pinned and each.installed_at >= sources.begun]
    newer = [each for each in packages if named and each.installed_at >= sources.begun]
    if own:
        own.hide({*unsure, *newer, *(each for each in packages if each.is_from(config.home))})
    cwd = Path(checkout.paths.moved(str(Path.cwd())))
    if not cwd.is_dir():
        raise NoBase(f"The base has no folder {cwd.name} to run its set-up in.")
    env = relocation.env(env) | {name: str(folder / name) for name in RUNNER_FILES if name in env}
    run = run_setup(relocation.moved(script), cwd, env, subfolder(folder, "setup"), limit=deadline.left)
    setups.runs.append((tree, run))
    if run.status != 0:
        config.say(f"that set-up {run.ending}, after:")
        for line in run.log.splitlines()[-_SHOWN_LINES:]:
            config.say(f"  {line}")
        raise SetupFailed(tree, run)
    checkout.adopt(subfolder(folder, "built"), run.services.files())
    if own:  # A `base-setup` may count on what `setup` installed.
        own.hide([] if config.base_setup else unsure)
    if python and own:
        made = relocation.moved(python)
        ready = made != python and os.path.exists(made)
        fallback = own.python if own.shared.path == python else None
        checkout.paths = replace(checkout.paths, python=made if ready else fallback)
    suspect = [each for each in {*unsure, *named} if each.name != "pip" and not each.is_from(config.home)]
    return Build(
        checkout=checkout,
        sources=dict(checkout.sources),
        relocation=relocation,
        run=run,
        borrowed=[str(top).lower() for each in suspect for top in each.tops],
        aliases=own.aliases() if own else {},
    )


def _check_out(config: JobConfig, sources: Sources, folder: Path, script: str) -> Checkout:
    """Through a link to one of the user's folders, an installer would write there."""
    home, inventory, started = config.home, sources.inventory, config.started
    shared = [home / name for name in inventory.shared if born(home / name) < started]
    name = "head" if sources.tree == HEAD else "base"
    paths = CheckoutPaths(home=home, root=folder / name / home.name, shared=tuple(shared))
    checkout = check_out(paths, dict(sources.files), inventory.folders, config.base.repository, sources.commit)
    installs = _INSTALLS_PACKAGES.search(script)
    checkout.links = {
        name: each for name, each in checkout.links.items() if each.name == "node_modules" and not installs
    }
    checkout.restore()
    node_modules.link_workspaces(paths)
    return checkout


def _environment(
    config: JobConfig, checkout: Checkout, python: str | None, folder: Path, env: Mapping[str, str], deadline: Deadline
) -> tuple[Relocation, OwnEnvironment | None]:
    home, root, path = config.home, checkout.paths.root, env.get("PATH", "")
    places, programs = _own_temp(env, folder / "temp", config.started), []
    variables = {"CONDA_ENVS_PATH": str(folder / "envs"), "UV_VENV_CLEAR": "1"}
    tests = Interpreter(python, env, deadline) if python else None
    at = folder / "env"
    if tests and (tests.is_virtual or tests.is_conda):
        if tests.prefix.is_relative_to(home):
            place = root / tests.prefix.relative_to(home)
        else:
            moved = [
                Path(new, tests.prefix.relative_to(old))
                for old, new in places.items()
                if Path(old) in tests.prefix.parents
            ]
            place = [*moved, folder / "envs" / tests.prefix.name][0]
        places |= dict.fromkeys(_spellings(tests.prefix), str(place))
        if tests.made_since(config.started) and (tests.is_conda or place.is_relative_to(root)):
            tests = None  # The set-up will make it, with tools that it may first install elsewhere.
        elif tests.is_conda:
            (place / "conda-meta").mkdir(parents=True)
            (place / "conda-meta/history").touch()
            programs.append(str(place / BIN))
        else:
            at = place
    shared = tests or (Interpreter(found, env, deadline) if (found := python_on(path)) else None)
    own = OwnEnvironment(shared, at, folder / "views") if shared else None
    if own:
        programs.append(str(own.bin))
        checkout.kept |= {at.relative_to(root).as_posix()} if at.is_relative_to(root) else set()
    if own and tests:
        variables |= {"VIRTUAL_ENV": str(at), "UV_PROJECT_ENVIRONMENT": str(at), "UV_PYTHON": own.python}
        if not (tests.is_virtual or tests.is_conda):
            places[tests.path] = own.python
    relocation = Relocation(
        paths=checkout.paths, places=places, variables=variables, programs=programs, jobs_path=path.split(os.pathsep)
    )
    return relocation, own


def _spellings(folder: Path) -> list[str]:
    if Path.home() not in folder.parents:
        return [str(folder)]
    rest = folder.relative_to(Path.home()).as_posix()
    return [str(folder), *(f"{start}/{rest}" for start in ("~", "$HOME", "${HOME}"))]


def _own_temp(env: Mapping[str, str], own: Path, started: float) -> dict[str, str]:
    """In place of RUNNER_TEMP, with links to what earlier steps put there."""
    if not os.path.isdir(temp := env.get("RUNNER_TEMP", "")) or own.is_relative_to(temp):
        return {}
    own.mkdir()
    for entry in Path(temp).iterdir():
        if last_change(entry.lstat()) < started and not (entry / "pyvenv.cfg").exists():
            (own / entry.name).symlink_to(entry, target_is_directory=entry.is_dir())
    return {temp: str(own)}
