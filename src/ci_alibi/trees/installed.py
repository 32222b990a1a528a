"""Gives the base its own version of a copy of the project that was installed from the pull request."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ci_alibi.system.scratch import remove, subfolder
from ci_alibi.trees.change import Change, same_content
from ci_alibi.trees.inventory import Inventory


class InstalledCopies:
    def __init__(self, change: Change, inventory: Inventory, import_path: Sequence[str]) -> None:
        self._change = change
        shared = [inventory.home / name for name in inventory.shared]
        outside = [
            entry
            for entry in (Path(entry).resolve() for entry in import_path if entry)
            if (not entry.is_relative_to(inventory.home) or any(map(entry.is_relative_to, shared)))
            and not (entry / "os.py").exists()  # the standard library
        ]
        known = {*inventory.tracked, *change}
        self._copies: dict[Path, PurePosixPath] = {}
        """Each installed package or module, and its source."""
        for name, versions in change.items():
            for source, as_imported in _homes(PurePosixPath(name), known):
                for entry in outside:
                    copy = entry / source.name
                    if copy.resolve().is_relative_to(entry) and (
                        (as_imported and copy.exists()) or same_content(entry / _within(name, source), versions.head)
                    ):
                        self._copies[copy] = source

    def files(self) -> dict[Path, str]:
        """The installed counterpart of each changed file."""
        return {
            copy.parent / _within(name, source): name
            for copy, source in self._copies.items()
            for name in self._change
            if PurePosixPath(name).is_relative_to(source)
        }

    def rewind(self, scratch: Path) -> list[tuple[Path, Path]]:
        """Copy each one and undo the change in it. Returns the moves that lead imports there."""
        moves = []
        files = self.files()
        for copy in self._copies:
            inside = {file: self._change[name] for file, name in files.items() if file.is_relative_to(copy)}
            if any(file.exists() and not same_content(file, versions.head) for file, versions in inside.items()):
                continue  # It was altered on its way in. Loading it will cast doubt on the run.
            rewound = subfolder(scratch, "installed") / copy.name
            if copy.is_dir():
                shutil.copytree(copy, rewound, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            for file, versions in inside.items():
                target = rewound / file.relative_to(copy)
                remove(target)
                if versions.base and (file.exists() or not versions.head):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(versions.base, target)
            moves.append((copy, rewound))
        return moves


def _homes(name: PurePosixPath, known: set[str]) -> Iterator[tuple[PurePosixPath, bool]]:
    """What could have been installed with this file in it, and whether that is its outermost package."""
    folders = list(name.parents)[:-1]
    packages = [folder for folder in folders if f"{folder}/__init__.py" in known]
    if packages:
        yield packages[-1], True
    elif name.suffix == ".py":
        yield name, True
    yield from ((folder, False) for folder in folders)


def _within(name: str, source: PurePosixPath) -> PurePosixPath:
    return PurePosixPath(name).relative_to(source.parent)
