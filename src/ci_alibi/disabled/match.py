"""Which collected tests an entry covers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.names import torch_name
from ci_alibi.disabled.search import NameIndex

_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_HAS_SUBTESTS = re.compile(r"\w+|(Test|Example|Fuzz)\w*/\S*")
_DEVICES = {"cpu", "cuda", "hpu", "lazy", "meta", "mps", "mtia", "privateuse1", "xla", "xpu"}
_DTYPES = {
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("bfloat16", "float16", "float32", "float64", "complex32", "complex64", "complex128"),
}


class NodeMatcher:
    """`prefix` is the way from the top of the repository to where the names start."""

    def __init__(self, tests: Sequence[str], prefix: str = "") -> None:
        self._tests = tests
        self._prefix = prefix

    def covered(self, entries: Sequence[Entry]) -> list[list[str]]:
        """The tests of each entry."""
        torch_names = [torch_name(entry.test) for entry in entries]
        by_method = self._by_method({name[0] for name in torch_names if name})
        return [
            [test for suite, test in by_method.get(name[0], ()) if suite.startswith(name[1])]
            if name
            else [test for test in dict.fromkeys(self._by_name(entry)) if not self._only_begins_alike(entry.test, test)]
            for entry, name in zip(entries, torch_names, strict=True)
        ]

    def _only_begins_alike(self, name: str, test: str) -> bool:
        """A title is free text: `GET /users/:id` is no part of `GET /users`, nor CTest's `io/write` of `io`."""
        unit, _, rest = test.partition("::")
        if unit.endswith(".py"):
            return False
        title = name.removeprefix(self._prefix).removeprefix(f"{unit}::").removeprefix(f"{unit}.")
        if f"{unit}/".startswith(f"{title}/") or rest == title or not rest.startswith(title):
            return False
        more = rest[len(title) :]
        if unit == "ctest" or _JAVASCRIPT.search(unit):
            return unit == "ctest" or not more.startswith("::")
        return more.startswith("/") and not _HAS_SUBTESTS.fullmatch(title)

    def _by_name(self, entry: Entry) -> Iterator[str]:
        yield from _find(self._index, entry)
        if "::" not in entry.test and not entry.test.endswith(".py"):
            yield from self._as_the_runner_prints(entry)
        if self._prefix:
            yield from (name[len(self._prefix) :] for name in _find(self._from_top, entry))

    def _as_the_runner_prints(self, entry: Entry) -> Iterator[str]:
        """A title or a Go test by itself, `Suite.Name`, or unittest's `module.Class.test_x`."""
        index, tests = self._printed
        wildcards = entry.wildcards and entry.test not in index
        for name in index.find(entry.test, lambda rest: not rest or rest.startswith(("/", "::")), wildcards=wildcards):
            yield from tests[name]
        if re.fullmatch(r"\w+(\.\w+)+", entry.test):
            parts = entry.test.split(".")
            for cut in range(1, len(parts)):
                name = f"{'/'.join(parts[:cut])}.py::{'::'.join(parts[cut:])}"
                yield from self._index.find(name, _within_test, wildcards=False)

    @cached_property
    def _printed(self) -> tuple[NameIndex, dict[str, list[str]]]:
        tests = defaultdict(list)
        for test in self._tests:
            unit, _, rest = test.partition("::")
            if rest and not unit.endswith(".py"):
                for name in {rest, f"{unit}.{rest}"}:
                    tests[name].append(test)
        return NameIndex(tests), tests

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._tests)

    @cached_property
    def _from_top(self) -> NameIndex:
        return NameIndex(self._prefix + test for test in self._tests)

    def _by_method(self, methods: set[str]) -> dict[str, list[tuple[str, str]]]:
        """The class and name of each test that answers to one of `methods`, as PyTorch matches them."""
        found: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for test in self._tests if methods else ():
            plain, bracket, parameters = test.partition("[")
            scope, _, method = plain.rpartition("::")
            stem, _, dtype = method.rpartition("_")
            spellings = method, method + bracket + parameters, _without_device(stem) if dtype in _DTYPES else method
            if not methods.isdisjoint(spellings):
                for spelling in methods.intersection(spellings):
                    found[spelling].append((scope.rpartition("::")[2].rpartition(".")[2], test))
        return found


def _without_device(stem: str) -> str:
    shorter, _, device = stem.rpartition("_")
    return shorter if device in _DEVICES else stem


def _find(index: NameIndex, entry: Entry) -> Iterable[str]:
    # A parameter may hold a real star: `test_op[*]` is that one test if there is one.
    wildcards = entry.wildcards and entry.test not in index
    return index.find(entry.test, _within_test if "::" in entry.test else _within_path, wildcards=wildcards)


def _within_path(rest: str) -> bool:
    return not rest or rest.startswith(("::", "/"))


def _within_test(rest: str) -> bool:
    """Parameters, a class's members, a Go subtest, or the group that pytest-xdist appends."""
    return not rest or rest.startswith(("[", "::", "/", "@"))
