"""How each entry stands here: off or not, and whether it has outlived its purpose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from difflib import get_close_matches

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.jsonlist import Status
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.disabled.names import split_node_id, torch_name
from ci_alibi.disabled.platforms import Here

_MOST_SUGGESTIONS = 100  # each compares a name with every test's


def assess(
    entries: Sequence[Entry],
    *,
    tests: Sequence[str] | None,
    prefix: str,
    here: Here,
    closed: Collection[Entry],
    today: date,
) -> list[Status]:
    covered = NodeMatcher(tests or (), prefix).covered(entries)
    unmatched = [] if tests is None else [entry for entry, found in zip(entries, covered, strict=True) if not found]
    names = _Names(tests if tests and unmatched else ())
    suggestions = {entry: names.nearest(entry, prefix) for entry in unmatched[:_MOST_SUGGESTIONS]}
    statuses = []
    for entry, found in zip(entries, covered, strict=True):
        count = None if tests is None else len(found)
        signs = {"no-match": count == 0, "expired": entry.expired(today), "issue-closed": entry in closed}
        status = Status(
            test=entry.test,
            source=entry.source,
            off_here=count != 0 and not entry.expired(today) and here.is_one_of(entry.platforms),
            tests=count,
            stale=tuple(sign for sign, present in signs.items() if present),
            suggestion=suggestions.get(entry),
        )
        statuses.append(status)
    return statuses


class _Names:
    """Every file, class and test, to look for what a name has become."""

    def __init__(self, tests: Sequence[str]) -> None:
        self._files: dict[str, None] = {}
        self._by_last_name: dict[str, dict[str, None]] = defaultdict(dict)
        self._by_file: dict[str, dict[str, None]] = defaultdict(dict)
        for test in tests:
            path, names, parameters = split_node_id(test)
            self._files[path] = None
            for depth, name in enumerate(names, 1):
                node = "::".join([path, *names[:depth]])
                self._by_last_name[name][node] = self._by_file[path][node.partition("::")[2]] = None
            if parameters:
                self._by_file[path][test.partition("::")[2]] = None

    def nearest(self, entry: Entry, prefix: str) -> str | None:
        if torch := torch_name(entry.test):
            method, suite = torch
            found = _closest(method, self._by_last_name)
            return _closest(f"{suite}::{method}", self._by_last_name[found], 0) if found else None
        text = entry.test.removeprefix(prefix)
        path, names, parameters = split_node_id(text)
        if not names:
            return _closest(path, self._files)
        moved = self._by_last_name.get(names[-1], {})
        if moved and text.removesuffix(parameters) not in moved:
            return f"{_closest(text, moved, 0)}{parameters}"
        file = path if path in self._files else _closest(path, self._files)
        renamed = _closest(text.partition("::")[2], self._by_file[file]) if file else None
        return f"{file}::{renamed}" if renamed else None


def _closest(name: str, among: Collection[str], cutoff: float = 0.7) -> str | None:
    return next(iter(get_close_matches(name, among, 1, cutoff)), None)
