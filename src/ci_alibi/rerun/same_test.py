"""Finds a test of the head among another tree's, from the source of the files that differ."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from weakref import WeakKeyDictionary

from ci_alibi.model.run import BASE, Tree
from ci_alibi.rerun.definitions import Definition, definitions
from ci_alibi.rerun.launcher import Launcher
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.change import Change

_MAY_HOLD_TESTS = re.compile(r"test|spec|check", re.IGNORECASE)
_SHARDS = re.compile(r"--[\w-]*(split|shard|test-group)")
_MOST_WEIGHED = 200
_known: WeakKeyDictionary[Launcher, dict[Tree, Counterparts]] = WeakKeyDictionary()


def file_of(launcher: Launcher, test: str) -> str | None:
    """The test's file, from the top of the repository."""
    file, home = launcher.runner.source(test)[0], launcher.config.home
    return file.relative_to(home).as_posix() if file.is_relative_to(home) else None


def edited_file(launcher: Launcher, test: str) -> str | None:
    """The test's file, if the change edits or adds it."""
    change, name = launcher.workspace.change(), file_of(launcher, test)
    return name if not isinstance(change, NoBase) and name in change else None


def name_on(launcher: Launcher, tree: Tree, test: str) -> str | None:
    """What that tree calls the test, if it has it. None: its test of that name is another one."""
    change = launcher.workspace.change(tree)
    if isinstance(change, NoBase) or (file := file_of(launcher, test)) is None or file not in change:
        return test
    known = _known.setdefault(launcher, {})
    if tree not in known:
        known[tree] = Counterparts(change)
    function, bracket, parameters = test.partition("[") if file.endswith(".py") else (test, "", "")
    unit, *path = function.split("::")
    if not (found := known[tree].find(file, path)):
        return None
    if found[0] != file:
        unit = Path(os.path.relpath(launcher.config.home / found[0], launcher.runner.names_from)).as_posix()
    return "::".join([unit, *found[1]]) + bracket + parameters


def base_lacks(launcher: Launcher, test: str) -> bool:
    """Whether the base's source shows, without a run, that the test is new."""
    change, name = launcher.workspace.change(), file_of(launcher, test)
    if isinstance(change, NoBase) or name is None:
        return False
    if name not in change:
        return name in launcher.workspace.inventory.untracked
    if (there := name_on(launcher, BASE, test)) != test:
        return there is None
    head, base, word = change[name].head, change[name].base, launcher.runner.source(test)[1].encode()
    return base is None or bool(head and word in head.read_bytes() and word not in base.read_bytes())


def may_have_changed_shard(launcher: Launcher, tree: Tree, test: str) -> bool:
    """For a test that a plugin leaves out on that tree. The other explanation is that the change switches it on."""
    change, runner = launcher.workspace.change(tree), launcher.runner
    if isinstance(change, NoBase) or _SHARDS.search(f"{runner.invocation.argv} {runner.env.get('PYTEST_ADDOPTS')}"):
        return True
    own = change.get(file_of(launcher, test) or "")
    unmarked = own and _marks(own.base) - _marks(own.head)
    return not unmarked and not any(PurePosixPath(name).name == "conftest.py" for name in change)


def _marks(file: Path | None) -> set[tuple[bytes, int]]:
    marks = re.findall(rb"\bmark\.(?!parametrize)\w+", file.read_bytes()) if file else []
    return {(mark, number) for mark in set(marks) for number in range(marks.count(mark))}


class Counterparts:
    """Pairs the definitions in the changed files one to one, so that a copy of a test that is still there is new."""

    def __init__(self, change: Change) -> None:
        self._heads: dict[str, dict[tuple[str, ...], Definition]] = {}
        self._bases: dict[tuple[str, tuple[str, ...]], Definition] = {}
        for name in filter(_MAY_HOLD_TESTS.search, change):
            self._heads[name] = {each.path: each for each in definitions(name, change[name].head)}
            self._bases |= {(name, each.path): each for each in definitions(name, change[name].base)}

    def find(self, file: str, path: Sequence[str]) -> tuple[str, Sequence[str]] | None:
        """A name may go on after its definition's, as `TestFooCPU::test_add_cpu` does after `TestFoo::test_add`."""
        defined = self._heads.get(file, {})
        own: tuple[str, ...] = ()
        for part in path:
            ends = range(len(part), 0, -1) if file.endswith(".py") else [len(part)]
            if not (longer := next((each for end in ends if (each := (*own, part[:end])) in defined), None)):
                break
            own = longer
        if own not in defined:
            return file, path
        if not (other := self._pairs.get(defined[own])):
            return None if (file, own) in self._bases else (file, path)
        endings = [part[len(name) :] for name, part in zip(own, path, strict=False)]
        endings = [""] * len(other.path) + endings
        names = [name + ending for name, ending in zip(other.path, endings[-len(other.path) :], strict=False)]
        return other.file, [*names, *path[len(own) :]]

    @cached_property
    def _pairs(self) -> Mapping[Definition, Definition]:
        """First those that stayed as they were, then those that moved, and last those that were edited in place."""
        heads = [each for file in self._heads.values() for each in file.values()]
        namesakes = {each: old for each in heads if (old := self._bases.get((each.file, each.path)))}
        pairs = {new: old for new, old in namesakes.items() if new.is_group or new.body == old.body}
        taken = set(pairs.values())
        gone = _by_body(old for old in self._bases.values() if old not in taken)
        for body, added in _by_body(new for new in heads if new not in pairs).items():
            options = [(new, old) for new in added[:_MOST_WEIGHED] for old in gone[body][:_MOST_WEIGHED]]
            for new, old in sorted(options, key=lambda option: _likeness(*option), reverse=True):
                if new not in pairs and old not in taken:
                    pairs[new] = old
                    taken.add(old)
        return {new: old for new, old in namesakes.items() if old not in taken} | pairs


def _by_body(found: Iterable[Definition]) -> dict[str, list[Definition]]:
    groups = defaultdict(list)
    for each in found:
        groups[each.body].append(each)
    return groups


def _likeness(new: Definition, old: Definition) -> tuple[bool, ...]:
    same_file_name = PurePosixPath(new.file).name == PurePosixPath(old.file).name
    return (
        new.setting == old.setting,
        new.path == old.path,
        same_file_name,
        new.path[-1:] == old.path[-1:],
        new.path[:-1] == old.path[:-1],
    )
