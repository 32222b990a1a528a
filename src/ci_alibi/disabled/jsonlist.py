"""Reads PyTorch's two JSON shapes, and what `alibi disabled --json` writes."""

from __future__ import annotations

import json
from dataclasses import dataclass

import msgspec

from ci_alibi.disabled.entry import Entry, Listing
from ci_alibi.disabled.names import names_one_test, tidy_name
from ci_alibi.disabled.platforms import parse_platforms
from ci_alibi.system.errors import AlibiError

FORMAT = 1
_SHAPES = 'Give "test_x (__main__.Suite)": ["<issue url>", ["linux"]] for each test, or `alibi disabled --json` output.'


@dataclass(frozen=True, kw_only=True)
class Status:
    """How one entry stands on the machine that wrote the file."""

    test: str
    source: str
    off_here: bool
    tests: int | None
    """How many tests it covers. None if they were not collected."""
    stale: tuple[str, ...] = ()
    """Any of `no-match`, `expired` and `issue-closed`."""
    suggestion: str | None = None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    format: int
    entries: tuple[Entry, ...]
    """For all platforms."""
    closed: tuple[Entry, ...] = ()
    has_issues: bool = False
    notes: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    status: tuple[Status, ...] = ()
    """One for each of `entries`. Like `platforms`, it is ignored when the file is read back."""


def parse_json_list(document: object, name: str) -> Listing:
    if not isinstance(document, dict):
        raise AlibiError(f"{name} is not a list of disabled tests. {_SHAPES}")
    return _snapshot(document, name) if "format" in document else _torch_list(document, name)


def _snapshot(document: dict[str, object], name: str) -> Listing:
    number = document["format"]
    if type(number) is not int or number < FORMAT:
        raise AlibiError(f'{name}: `format` is {json.dumps(number)[:40]}. Write it as a number: "format": {FORMAT}')
    if number != FORMAT:
        raise AlibiError(f"{name} has format {number}, and this Alibi reads format {FORMAT}. Upgrade Alibi.")
    try:
        found = msgspec.convert(document, Snapshot)
    except msgspec.ValidationError as error:
        raise AlibiError(f"{name} is not a list of disabled tests: {error}. {_SHAPES}") from None
    return Listing(entries=found.entries, closed=found.closed, notes=found.notes, has_issues=found.has_issues)


def _torch_list(document: dict[str, object], name: str) -> Listing:
    entries = [_torch_entry(key, value, name) for key, value in document.items()]
    odd = [entry.test for entry in entries if not names_one_test(entry.test)]
    notes = (f"{name}: ignored {len(odd)} of its names as not a test's, such as `{odd[0]}`.",) if odd else ()
    return Listing(entries=tuple(entry for entry in entries if names_one_test(entry.test)), notes=notes)


def _torch_entry(key: str, value: object, name: str) -> Entry:
    match value:
        case [str(url), list(platforms)] | [_, str(url), list(platforms)] if all(isinstance(p, str) for p in platforms):
            link = url.strip() or None
            names = parse_platforms(platforms)
            if names or not any(map(str.strip, platforms)):
                return Entry(test=tidy_name(key), platforms=names, issue=link, url=link, origin="list", source=name)
    raise AlibiError(f"{name}: the value of `{key}` is not an issue and its platforms. {_SHAPES}")
