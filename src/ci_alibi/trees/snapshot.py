"""Notes how the user's checkout differs from HEAD, before a set-up or a test run can alter it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ci_alibi.system.git import Repository
from ci_alibi.system.scratch import CLOCK_TICK_S, subfolder

_MOST_UNTRACKED, _LARGEST_UNTRACKED = 200, 2**20


@dataclass(frozen=True)
class Snapshot:
    at: float
    """No file that was there is newer, and none that is written later is older."""
    edited: Mapping[str, tuple[str, str]]
    """The tracked files that differ from HEAD, each with its mode and object there."""
    copies: Mapping[str, Path]
    """Of those that are not deleted, and of the untracked files as far as they are few and small."""


def take_snapshot(repository: Repository | None, scratch: Path) -> Snapshot:
    began, copies = time.time(), {}
    edited = repository.differences("HEAD") if repository and repository.head else {}
    if repository:
        folder = subfolder(scratch, "snapshot")
        untracked = repository.names("ls-files", "-z", "--others", "--exclude-standard")[:_MOST_UNTRACKED]
        for number, name in enumerate([*edited, *untracked]):
            with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                if name in edited or (repository.root / name).lstat().st_size <= _LARGEST_UNTRACKED:
                    shutil.copy2(repository.root / name, folder / str(number), follow_symlinks=False)
                    copies[name] = folder / str(number)
    time.sleep(max(began + CLOCK_TICK_S - time.time(), 0))
    return Snapshot(began, edited, copies)
