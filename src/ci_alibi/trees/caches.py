"""Hides from reruns what the first run left in the home folder and in caches."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ci_alibi.system.scratch import last_change, remove

_MOST_ENTRIES = 30_000
_DEEPEST = 5


def is_cache_variable(name: str) -> bool:
    return name == "HOME" or name.startswith("XDG_") or ("CACHE" in name and name != "RUNNER_TOOL_CACHE")


class Caches:
    """Stands in for each such folder with one that links to its older content only.

    The search is bounded. What it misses is caught when a rerun opens it (see `verify`).
    """

    def __init__(self, env: Mapping[str, str], since: float, skip: set[Path]) -> None:
        self._since = since
        self._skip = skip
        named = {name: Path(value) for name, value in env.items() if is_cache_variable(name) and os.path.isabs(value)}
        self._touched: set[Path] = set()
        self._folders = {
            name: folder
            for name, folder in named.items()
            if os.name != "nt"
            and name != "XDG_RUNTIME_DIR"
            and not any(map(folder.is_relative_to, skip))
            and self._search(folder, skip, hidden_only=name == "HOME")
        }

    def _search(self, top: Path, skip: set[Path], *, hidden_only: bool) -> bool:
        queue, seen, skipped = deque([(str(top), 0)]), 0, set(map(str, skip))
        while queue and seen < _MOST_ENTRIES:
            folder, depth = queue.popleft()
            with suppress(OSError):
                for entry in os.scandir(folder):
                    seen += 1
                    if entry.name == "__pycache__" or entry.path in skipped:
                        continue
                    if new := last_change(entry.stat(follow_symlinks=False)) >= self._since:
                        self._touched.update([Path(entry.path), *Path(entry.path).parents])
                    likely = new or depth or not hidden_only or entry.name.startswith(".") or entry.name == "Library"
                    if likely and depth < _DEEPEST and entry.is_dir(follow_symlinks=False):
                        queue.append((entry.path, depth + 1))
        return top in self._touched

    def stand_ins(self, parent: Path) -> dict[str, str]:
        """Make fresh ones, and return the variables that name them."""
        remove(parent)
        for name, folder in self._folders.items():
            (parent / name).mkdir(parents=True)
            self._fill(folder, parent / name)
        return {name: str(parent / name) for name in self._folders}

    def _fill(self, folder: Path, stand_in: Path) -> None:
        for entry in folder.iterdir():
            with suppress(OSError):
                if entry not in self._touched and last_change(entry.lstat()) < self._since:
                    (stand_in / entry.name).symlink_to(entry)
                elif (
                    entry.is_dir()
                    and not entry.is_symlink()
                    and not (entry in self._skip and stand_in.is_relative_to(entry))
                ):
                    (stand_in / entry.name).mkdir()
                    self._fill(entry, stand_in / entry.name)
                    (stand_in / entry.name).rmdir()  # This succeeds only if all that it held was new.
