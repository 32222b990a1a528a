"""Which tests of a JUnit report an entry covers. The entry is rewritten as pytest would write it, never the reverse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.disabled.names import split_node_id
from ci_alibi.disabled.search import Ending, NameIndex, fits, without_double_stars
from ci_alibi.reports.case import case_key


class CaseLike(Protocol):
    @property
    def classname(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str | None: ...


class CaseMatcher(NodeMatcher):
    def __init__(self, cases: Sequence[CaseLike], prefix: str = "") -> None:
        super().__init__([case_key(case.classname, case.name) for case in cases], prefix)
        self._by_scope: dict[str, list[str]] = defaultdict(list)
        self._by_file: dict[str, list[str]] = defaultdict(list)
        for case, key in zip(cases, self._tests, strict=True):
            self._by_scope[case.classname or case.name].append(key)  # a file that fails to import has only a name
            # For an inherited test, pytest's `file` is that of the base class.
            if case.file and not case.file.endswith(".py"):
                self._by_file[case.file].append(key)

    def _by_name(self, entry: Entry) -> Iterator[str]:
        yield from super()._by_name(entry)
        for spelling in {entry.test, entry.test.removeprefix(self._prefix)}:
            for text in without_double_stars(spelling) if entry.wildcards else [spelling]:
                yield from self._as_pytest_writes(text, entry.wildcards)
            for file in self._files.find(spelling, lambda rest: rest[:1] in ("", "/"), wildcards=entry.wildcards):
                yield from self._by_file[file]

    def _as_pytest_writes(self, text: str, wildcards: bool) -> Iterator[str]:
        path, names, parameters = split_node_id(text)
        module = path.removesuffix(".py").replace("/", ".")
        if wildcards and names[-1:] == ["*"] and not parameters:
            names = names[:-1]
        if not names:
            ending = _only_classes if path.endswith((".py", "*")) or "." in path.rpartition("/")[2] else _in_folder
            yield from self._in_scopes(module, ending, wildcards)
            return
        if not parameters and names[-1][:1].isupper():
            yield from self._in_scopes(".".join([module, *names]), _only_classes, wildcards)
        name = names[-1] + parameters
        for scope in self._scopes.find(".".join([module, *names[:-1]]), lambda rest: not rest, wildcards=wildcards):
            literal = f"{scope}::{name}"
            pieces = name.split("*") if wildcards and literal not in self._index else [name]
            for key in self._index.find(f"{scope}::{pieces[0]}", lambda _: True, wildcards=False):
                if fits(key[len(scope) + 2 :], pieces, lambda rest: rest[:1] in ("", "[", "@")):
                    yield key

    def _in_scopes(self, dotted: str, ending: Ending, wildcards: bool) -> Iterator[str]:
        for scope in self._scopes.find(dotted, ending, wildcards=wildcards):
            yield from self._by_scope[scope]

    @cached_property
    def _scopes(self) -> NameIndex:
        return NameIndex(self._by_scope)

    @cached_property
    def _files(self) -> NameIndex:
        return NameIndex(self._by_file)


# `tests/net.py` and `tests/net/` both become `tests.net`. A class's capital letter keeps each from covering the other.
def _only_classes(rest: str) -> bool:
    first, *parts = rest.split(".")
    return not first and all(part[:1].isupper() for part in parts)


def _in_folder(rest: str) -> bool:
    return rest.startswith(".") and not _only_classes(rest)
