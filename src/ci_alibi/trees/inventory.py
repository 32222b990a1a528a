"""Lists the user's checkout as it was before the first run, whose leftovers no rerun may see."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ci_alibi.system.errors import AlibiError
from ci_alibi.system.git import ABSENT, SUBMODULE, Repository
from ci_alibi.system.scratch import last_change, subfolder
from ci_alibi.trees.snapshot import NEVER_COPIED, Snapshot, holds_dependencies

MOST_FILES = 500_000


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
    leftovers: list[str] = field(default_factory=list)
    """The files that git does not track and that were written since."""
    edited: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The tracked files that differ from HEAD, or did at some time, each with its mode and object there."""


def take_inventory(
    home: Path, repository: Repository | None, since: float, scratch: Path, snapshot: Snapshot | None = None
) -> Inventory:
    """The checkout as it was at `since`. A file that was written later is taken from the snapshot, or from HEAD."""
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
        else:
            found.leftovers.append(name)
    if repository:
        found.edited = repository.differences("HEAD") | dict(snapshot.edited if snapshot else {})
        _go_back(found, repository, since, scratch, snapshot, tracked)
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
        if name not in holders and (entry.name in NEVER_COPIED or path == scratch):
            continue
        if name not in holders and entry.is_dir() and holds_dependencies(path):
            found.shared.append(name)
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(found, path, f"{name}/", holders, scratch, since)
        elif entry.is_symlink() or entry.is_file():
            yield name, entry


def _go_back(
    found: Inventory, repository: Repository, since: float, scratch: Path, snapshot: Snapshot | None, index: set[str]
) -> None:
    """A test that rewrites its own expected output passes the second time."""
    from_head = []
    for name, (mode, _) in found.edited.items():
        path = found.home / name
        if mode == SUBMODULE or (name in found.tracked and last_change(path.lstat()) < since):
            continue
        if snapshot and name in snapshot.edited:
            found.tracked.pop(name, None)
            found.tracked |= {name: snapshot.tracked[name]} if name in snapshot.tracked else {}
        elif mode != ABSENT and (snapshot or name in found.tracked or (name in index and _went_since(path, since))):
            from_head.append(name)
    if from_head:
        repository.export("HEAD", from_head, originals := subfolder(scratch, "originals"))
        found.tracked |= {name: originals / name for name in from_head}
    if snapshot:
        there = {*found.tracked, *found.untracked, *found.ignored}
        for files, copies in ((found.untracked, snapshot.untracked), (found.ignored, snapshot.ignored)):
            files |= {
                name: copy for name, copy in copies.items() if name not in there and _is_since(found.home / name, since)
            }


def _is_since(path: Path, since: float) -> bool:
    """It was written since then, or went. If it went earlier, a step of the command removed it before the tests."""
    return last_change(next(filter(os.path.lexists, [path, *path.parents])).lstat()) >= since


def _went_since(path: Path, since: float) -> bool:
    """For a run that came before Alibi. Only its folder tells when a file went, and an import touches that too."""
    return path.suffix != ".py" and last_change(next(filter(Path.exists, path.parents)).stat()) >= since
