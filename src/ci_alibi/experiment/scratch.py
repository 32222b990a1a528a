"""The temporary folder that holds everything an investigation makes."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="alibi-")).resolve()
    try:
        yield folder
    finally:
        remove(folder)


def subfolder(parent: Path, prefix: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=parent))


def remove(path: Path) -> None:
    """Remove a file or a tree, even one that a test made read-only. Links are never followed."""
    if path.is_symlink() or not path.is_dir():
        with suppress(OSError):
            path.unlink()
    else:
        shutil.rmtree(path, ignore_errors=True)
    if path.exists() and not path.is_symlink():
        with suppress(OSError):
            path.chmod(stat.S_IRWXU)
            for name in os.listdir(path) if path.is_dir() else ():
                remove(path / name)
            path.rmdir() if path.is_dir() else path.unlink()


def last_change(status: os.stat_result) -> float:
    """When a file was last written or put in place. Unpacking an archive back-dates mtime, but not ctime."""
    return max(status.st_mtime, status.st_ctime)
