"""The files in which the tested tree differs from the base."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ci_alibi.system.git import GitError, Repository
from ci_alibi.trees.base import SAME_TREE, NoBase
from ci_alibi.trees.inventory import Inventory

_ABSENT, _SUBMODULE = "000000", "160000"
_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class Versions:
    """Where a changed file's content is, on each side. None where that side lacks it."""

    head: Path | None
    base: Path | None


Change = dict[str, Versions]


def read_change(repository: Repository, commit: str, inventory: Inventory, folder: Path) -> Change:
    """The base's versions are written to `folder`. All else is shared with the head, submodules and LFS files too."""
    try:
        names = _export(repository, commit, "", inventory.reverted, folder)
    except (GitError, OSError) as error:
        raise NoBase(f"The base's files could not be read ({error}). Fetch it in full before this step.") from None
    if not names:
        raise NoBase(SAME_TREE)
    change = {
        name: Versions(inventory.tracked.get(name), folder / name if there else None) for name, there in names.items()
    }
    oldest = min((path.lstat().st_mtime for path in inventory.tracked.values()), default=0)
    for name, versions in change.items():
        if versions.base and oldest and not versions.base.is_symlink():
            os.utime(versions.base, (oldest, oldest))  # Or whatever is generated from it would look stale.
        if _is_pointer(versions.base) and not _is_pointer(versions.head):
            raise NoBase(
                f"The base's version of {name} is in Git LFS and was not fetched. Run `git lfs install` first."
            )
    return change


def _export(repository: Repository, commit: str, prefix: str, reverted: set[str], folder: Path) -> dict[str, bool]:
    differing = {name: old for name, old in repository.differences(commit).items() if prefix + name not in reverted}
    if reverted:
        differing |= {
            name: old for name, old in repository.differences(commit, "HEAD").items() if prefix + name in reverted
        }
    files = [name for name, (mode, _) in differing.items() if mode not in (_ABSENT, _SUBMODULE)]
    repository.export(commit, files, folder / prefix)
    names: dict[str, bool] = {}
    for name, (mode, old) in differing.items():
        checked_out = (repository.root / name / ".git").exists()
        if mode == _SUBMODULE and checked_out:
            submodule = repository.submodule(name)
            submodule.obtain(old)
            names |= _export(submodule, old, f"{prefix}{name}/", reverted, folder)
        elif mode == _SUBMODULE and not (repository.root / name).is_dir():
            raise GitError(f"the submodule {name} is gone")
        elif checked_out:
            inside = repository.submodule(name).names("ls-files", "-z", "--recurse-submodules")
            names |= {f"{prefix}{name}/{file}": False for file in inside}
        elif mode != _SUBMODULE:
            names[prefix + name] = mode != _ABSENT
    return names


def _is_pointer(path: Path | None) -> bool:
    if path is None or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER
