"""Checks, from what a rerun opened, that it tested the commit that it was meant to test."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ci_alibi.model.evidence import Doubt
from ci_alibi.trees import inputs
from ci_alibi.trees.caches import is_cache_variable
from ci_alibi.trees.change import Change
from ci_alibi.trees.installed import same_content
from ci_alibi.trees.inventory import Inventory
from ci_alibi.trees.opened_files import Opened

_COMPILED = re.compile(r"__pycache__[\\/]([^.\\/]+)\.[^\\/]*pyc$")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/")
_LIBRARY = re.compile(r"[\\/](site-packages|dist-packages|node_modules|lib[\\/]python[\d.]+t?|Lib|DLLs)[\\/]")
_AMBIENT = re.compile(r"(OLD)?PWD$|TE?MP|GITHUB_WORKSPACE|RUNNER_|PYTHON|(LOCAL)?APPDATA|USERPROFILE")
_STARTS_PYTHON = re.compile(r"python|\bpy\b|\.py\b|\b(ba|z)?sh\b|\bcmd\b", re.IGNORECASE)


class Use(NamedTuple):
    how: str
    path: str
    changed: float
    """When the file last changed. 0 if it was not there."""


def read_uses(folder: Path) -> list[Use]:
    log = folder / "seen"
    lines = log.read_text(encoding="ascii").split("\n")[:-1] if log.exists() else []
    return [Use(*record) for record in json.loads(f"[{','.join(lines)}]")]


def _consulted(uses: Sequence[Use]) -> Iterator[Use]:
    """The files that were there, and that the run did not write before it turned to them."""
    written = {use.path for use in uses if use.how == "spared"}  # pytest looks at the first run's report.
    for use in uses:
        if use.how == "write":
            written.add(use.path)
        elif use.changed and use.path not in written and not use.path.startswith(_SYSTEM):
            yield use


@dataclass(kw_only=True)
class HeadCheck:
    """A pass counts only if it owes nothing to an earlier run."""

    since: float
    ours: Sequence[Path]
    """Alibi's own folders."""
    env: Mapping[str, str]
    in_repository: Callable[[str], bool]
    setup_times: list[tuple[float, float]] = field(default_factory=list)
    """When the set-ups of other trees began and ended. One may have installed its tree over the head."""

    def doubt(self, uses: Sequence[Use], started: float, other_roots: Sequence[Path]) -> Doubt | None:
        for root in other_roots:
            if path := next((use.path for use in _consulted(uses) if use.path.startswith(f"{root}{os.sep}")), None):
                return Doubt("setup", f"It loaded {Path(path).relative_to(root).as_posix()} from the base's checkout.")
        for file, by_setup in self._recent(uses, started):
            if by_setup:
                return Doubt("setup", f"It used {file}, which the base's set-up wrote.")
            return Doubt("leftover", f"It passed with {file} in place, which an earlier run left behind.")
        return None

    def doubt_on_base(self, uses: Sequence[Use], started: float) -> Doubt | None:
        """Nor does a failure there count if it may be owed to one."""
        path = next((path for path, by_setup in self._recent(uses, started) if not by_setup), None)
        return (
            Doubt("leftover", f"The run on the base found {path} in place, which an earlier run left behind.")
            if path
            else None
        )

    def _recent(self, uses: Sequence[Use], started: float) -> Iterator[tuple[Path, bool]]:
        """The outside files that were written since the first run began, and whether by the base's set-up."""
        for use in _consulted(uses):
            recent = self.since <= use.changed < started and not use.path.endswith(".pyc")
            if recent and not any(map((real := Path(os.path.realpath(use.path))).is_relative_to, self.ours)):
                by_setup = any(began <= use.changed <= ended for began, ended in self.setup_times)
                if by_setup or not self._shared_on_purpose(real):
                    yield real, by_setup

    def _shared_on_purpose(self, path: Path) -> bool:
        """The project names the file or its folder in a variable, as it would a service that all runs use.

        The machine and set-up actions have variables too. The repository lacks their names, or they lead to programs.
        """
        general = [Path(tempfile.gettempdir()), Path.home(), *map(Path, self.env.get("PATH", "").split(os.pathsep))]
        return not _LIBRARY.search(str(path)) and any(
            os.path.isabs(value)
            and path.is_relative_to(folder := Path(value).resolve())
            and not (is_cache_variable(name) or _AMBIENT.match(name))
            and not any(each.resolve().is_relative_to(folder) for each in general)
            and self.in_repository(name)
            for name, value in self.env.items()
        )


@dataclass(kw_only=True)
class BaseCheck:
    """A failure counts only if the pull request had no part in it."""

    change: Change
    inventory: Inventory
    root: Path
    ours: Sequence[Path]
    since: float
    lent: set[str]
    installed: dict[Path, str]
    standing_doubt: str | None = None
    borrowed: Sequence[str] = ()
    """Path prefixes of dependencies that the change touches and that the base's set-up did not install."""
    _namesakes: dict[str, list[str]] = field(init=False)
    _cleared: set[Use] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._namesakes = defaultdict(list)
        for name in self.change:
            self._namesakes[PurePosixPath(name).name].append(name)
        stamps = [versions.head.lstat().st_mtime for versions in self.change.values() if versions.head]
        self._checked_out = min(stamps, default=self.since)

    def watched_files(self) -> dict[Path, str]:
        """The pull request's versions of the changed files, wherever they lie."""
        files = {**{self.inventory.home / name: name for name in self.change}, **self.installed}
        for file, name in list(files.items()):
            compiled = (file.parent / "__pycache__").glob(f"{file.stem}.*.pyc") if file.suffix == ".py" else ()
            files.update(dict.fromkeys(compiled, name))
        return {file: name for file, name in files.items() if file.is_file() and self._differs(name, file)}

    def _differs(self, name: str, file: Path) -> bool:
        return not same_content(file, self.change[name].base)

    def doubt(self, uses: Sequence[Use], opened: Opened) -> Doubt | None:
        text = self._part_of_change(uses, opened)
        return Doubt("change", text) if text else None

    def _part_of_change(self, uses: Sequence[Use], opened: Opened) -> str | None:
        if self.standing_doubt:
            return self.standing_doubt
        if opened.names:
            return _leak(opened.names[0])
        # Watching opens cannot see a process look in vain for a file that the change removed.
        removes = any(not versions.head and not inputs.is_inert(name) for name, versions in self.change.items())
        for use in uses:
            if use.how == "blind" and (removes or not opened.armed) and _STARTS_PYTHON.search(use.path):
                return (
                    "Its run started a process whose imports could not be checked, and which may have run this change."
                )
        for use in _consulted(uses):
            if use not in self._cleared:
                if found := self._doubt_about(use):
                    return found
                self._cleared.add(use)
        return None

    def _doubt_about(self, use: Use) -> str | None:
        path = Path(_COMPILED.sub(r"\1.py", use.path))
        if path.is_relative_to(self.root):
            name = path.relative_to(self.root).as_posix()
            if name in self.lent:
                return self._product(name, use)
        path = path.resolve()
        if any(map(path.is_relative_to, self.ours)):
            return None
        if path in self.installed and self._differs(self.installed[path], path):
            return _leak(self.installed[path])
        if str(path).lower().startswith(tuple(self.borrowed)):
            return f"Its run loaded {path}, a dependency that this change touches, from the pull request's environment."
        home = self.inventory.home
        if path.is_relative_to(home) and not any(path.is_relative_to(home / name) for name in self.inventory.shared):
            name = path.relative_to(home).as_posix()
            if name in self.change:
                return _leak(name) if use.how == "read" or not self.change[name].base else None
            return None if name in self.inventory.tracked else self._product(name, use)
        return self._elsewhere(path, use)

    def _elsewhere(self, path: Path, use: Use) -> str | None:
        for name in self._namesakes.get(path.name, ()) if use.how == "read" else ():
            if same_content(path, self.change[name].head) and path.stat().st_size:
                return _leak(name)
        made_by_this_job = self._checked_out <= use.changed < self.since and not _LIBRARY.search(str(path))
        return self._product(str(path), use) if made_by_this_job and not _is_interpreter(path) else None

    def _product(self, product: str, use: Use) -> str | None:
        feeder = next(inputs.feeders(product, self.change), None) if use.how == "read" else None
        return feeder and f"Its run used {product}, which an earlier step may have made from this change's {feeder}."


def _is_interpreter(path: Path) -> bool:
    return path.name.startswith(("python", "pytest", "pyvenv.cfg"))


def _leak(name: str) -> str:
    return f"The run on the base opened this change's version of {name}."
