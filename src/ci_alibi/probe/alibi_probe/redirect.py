"""Makes imports that lead to the user's checkout, or to an installed copy of it, lead to the throwaway one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType

_real_folder = cache(os.path.realpath)


def _real(path: str) -> str:
    """Resolving every module's folder anew would take a twentieth of the time of its import."""
    folder, name = os.path.split(path)
    if os.path.isabs(folder) and name.endswith(".py") and not os.path.islink(path):
        return os.path.join(_real_folder(folder), name)
    return os.path.realpath(path)


class Redirect:
    """A finder that asks the other finders and moves their answer, which covers every kind of editable install."""

    def __init__(
        self,
        moves: Sequence[Sequence[str]],
        root: str,
        unwatched: Callable[[], AbstractContextManager[object]],
        note: Callable[[str, str], None],
    ) -> None:
        self._moves = [(os.path.normcase(old), new) for old, new in moves]
        self._unwatched = unwatched
        self._root = root
        self._note = note

    def moved(self, path: str) -> str:
        """The first move that applies decides, so a folder that moves onto itself is an exception to later ones."""
        real = _real(path)
        key = os.path.normcase(real)
        for old, new in self._moves:
            if key == old or key.startswith(old + os.sep):
                return path if os.path.normcase(new) == old else new + real[len(old) :]
        return path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        with self._unwatched():
            others = [
                finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")
            ]
            found = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
            spec = found and self._move(found)
        if spec and spec.has_location and spec.origin:
            self._note("read", spec.origin)
        for folder in () if spec else list(sys.path if path is None else path):
            if self._root and str(folder).startswith(self._root):  # An earlier step may have made it for the base.
                for ending in (".py", ".so"):
                    self._note("look", os.path.join(folder, name.rpartition(".")[2] + ending))
        return spec

    def _move(self, spec: ModuleSpec) -> ModuleSpec:
        folders = spec.submodule_search_locations
        new_folders = None if folders is None else [self.moved(folder) for folder in folders]
        if not (spec.has_location and spec.origin):
            if folders is not None and new_folders != list(folders):
                spec.submodule_search_locations = new_folders
            return spec
        origin = self.moved(spec.origin)
        if origin == spec.origin:
            return spec
        if os.path.exists(origin):
            moved = spec_from_file_location(spec.name, origin, submodule_search_locations=new_folders)
        else:  # The change may have turned a module into a package, or the reverse.
            moved = PathFinder.find_spec(spec.name, [os.path.dirname(new_folders[0] if new_folders else origin)])
        if moved is None:
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return moved
