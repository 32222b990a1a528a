"""Lists the user's checkout as it was before the first run, whose leftovers no rerun may see."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ci_alibi.system.errors import AlibiError
from ci_alibi.system.git import Repository
from ci_alibi.system.scratch import last_change, subfolder

MOST_FILES = 500_000
_NEVER_COPIED = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


@dataclass
class Inventory:
    """Paths are from the top of the checkout, with forward slashes."""

    home: Path
    tracked: dict[str, Path] = field(default_factory=dict)
    """Each file, and where its content is."""
    ignored: dict[str, Path] = field(default_factory=dict)
    untracked: dict[str, Path] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Empty ones."""
    shared: list[str] = field(default_factory=list)
    """Installed dependencies, which are used where they are."""
    reverted: set[str] = field(default_factory=set)
    """Tracked files that changed during the first run, and are taken from HEAD."""


def take_inventory(home: Path, repository: Repository | None, since: float, scratch: Path) -> Inventory:
    found = Inventory(home)
    tracked = set(repository.names("ls-files", "-z", "--recurse-submodules")) if repository else set()
    untracked = set(repository.names("ls-files", "-z", "--others", "--exclude-standard")) if repository else set()
    holders = {folder.as_posix() for name in tracked for folder in Path(name).parents}
    for count, (name, entry) in enumerate(_walk(found, home, "", holders, scratch, since), 1):
        if count > MOST_FILES:
            raise AlibiError(
                f"{home} holds more than {MOST_FILES:,} files, too many to copy for reruns. "
                "Move data and caches out of the checkout."
            )
        if name in tracked:
            found.tracked[name] = Path(entry.path)
        elif last_change(entry.stat(follow_symlinks=False)) < since:
            (found.untracked if name in untracked else found.ignored)[name] = Path(entry.path)
    return found


def _walk(
    found: Inventory, folder: Path, prefix: str, holders: set[str], scratch: Path, since: float
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    if prefix and not entries and (prefix[:-1] in holders or last_change(folder.stat()) < since):
        found.folders.append(prefix[:-1])
    for entry in entries:
        name, path = prefix + entry.name, Path(entry.path)
        if name not in holders and (entry.name in _NEVER_COPIED or path == scratch):
            continue
        if name not in holders and entry.is_dir() and _holds_dependencies(path):
            found.shared.append(name)
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(found, path, f"{name}/", holders, scratch, since)
        elif entry.is_symlink() or entry.is_file():
            yield name, entry


def _holds_dependencies(folder: Path) -> bool:
    return folder.name == "node_modules" or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def undo_first_run(found: Inventory, repository: Repository, since: float, scratch: Path) -> None:
    """A test that rewrites its own snapshot passes the second time."""
    for name, (mode, _) in repository.differences("HEAD").items():
        path = found.home / name
        if mode in ("000000", "160000"):
            continue
        if name in found.tracked:
            touched = last_change(path.lstat()) >= since
        else:  # Only its folder tells when a file went, and importing a module touches that folder too.
            touched = path.suffix != ".py" and last_change(next(filter(Path.exists, path.parents)).stat()) >= since
        if touched:
            found.reverted.add(name)
    if found.reverted:
        originals = subfolder(scratch, "originals")
        repository.export("HEAD", found.reverted, originals)
        found.tracked.update({name: originals / name for name in found.reverted})
