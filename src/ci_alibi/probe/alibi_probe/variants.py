"""Describes the values of a test's parameters, and gives its variants the names that the plan has for them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any
from zlib import crc32

from alibi_probe.channel import Channel

_FAMILY = re.compile(r"(?s)(.*?::[^[]*\[).*|(.*::\w+?_)\d+(?:_\w*)?")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='\d+'")
_MOST_PARTS, _MOST_READ, _MOST_NESTED_OBJECTS, _DEEPEST = 200, 20_000, 3, 20


def family_of(test: str) -> str:
    """As in `ci_alibi.model.recording`."""
    found = _FAMILY.fullmatch(test)
    return found[1] or found[2] if found else ""


def families(tests: Iterable[tuple[str, Any]]) -> dict[str, list[tuple[str, Any]]]:
    found: dict[str, list[tuple[str, Any]]] = {}
    for name, test in tests:
        found.setdefault(family_of(name), []).append((name, test))
    return found


def follow_plan(
    channel: Channel, tests: Iterable[tuple[str, Any]], values: Callable[[Any], Sequence[object] | None], root: str
) -> dict[str, str]:
    """Describes the families that the plan watches. Returns the new names. `tests` are in their source's order."""
    plan, names = channel.plan, {}
    wanted = {*plan["watched"], *plan["aliases"]}
    described = ((name, values(test)) for name, test in (tests if wanted else ()) if family_of(name) in wanted)
    found = families((name, own) for name, own in described if own)
    for family in found.keys() & plan["watched"]:
        channel.emit("variants", family=family, variants=[[name, _digests(own, root)] for name, own in found[family]])
    for family, places in plan["aliases"].items():
        aliases = {place: name for name, place in places.items()}
        for place, (name, _) in enumerate(found.get(family, ())):
            names[name] = aliases.get(place, f"{name} (another)" if name in places else name)
    return names


def enclosed(method: object, name: str) -> list[object] | None:
    """The values with which something, such as `parameterized` or `ddt`, made a method that no `def` names so."""
    function: Any = getattr(method, "__func__", method)
    with suppress(AttributeError, TypeError, ValueError):
        if function.__qualname__.rpartition(".")[2] != name:
            return [cell.cell_contents for cell in function.__closure__ if not callable(cell.cell_contents)]
    return None


def _digests(values: Sequence[object], root: str) -> dict[str, int]:
    """Each part has its own, so that one that is random can be set aside. Digests hold no secret."""
    found: dict[str, int] = {}
    for part, text, in_object in islice(_parts(list(values), "", 0, 0), _MOST_READ):
        for folder in (root, sys.prefix):
            text = text.replace(repr(folder)[1:-1], "").replace(folder.replace(os.sep, "/"), "")
        place = crc32(part.encode("utf-8", "replace")) if len(found) < _MOST_PARTS else "rest"
        part = f"{'.' if in_object else ''}{place}"
        found[part] = crc32(text.encode("utf-8", "replace"), found.get(part, 0))
    return found


def _parts(value: Any, at: str, depth: int, objects: int) -> Iterator[tuple[str, str, bool]]:
    kind, members = type(value), {}
    text, in_object = kind.__name__, bool(objects)
    with suppress(Exception):
        if issubclass(kind, (str, bytes, int, float, Enum)):
            text = repr(value)
        elif issubclass(kind, (list, tuple)):
            text, members = str(len(value)), {f"[{index}]": each for index, each in enumerate(value)}
        elif issubclass(kind, (set, frozenset)):
            text = _ADDRESS.sub("", str(sorted(map(repr, value))))
        elif issubclass(kind, dict):
            members = {_ADDRESS.sub("", f"[{name!r}]"): each for name, each in value.items()}
            text = str(sorted(members))
        elif kind is FunctionType and value.__name__ == "<lambda>":
            code = value.__code__
            text = str([code.co_code, code.co_names, [each for each in code.co_consts if type(each) is not type(code)]])
        elif issubclass(kind, (type, FunctionType, ModuleType)):
            text = value.__name__
        elif issubclass(kind, BaseException):
            members = {".args": value.args}
        elif attributes := _attributes(value):
            objects += 1
            members = {f".{name}": each for name, each in attributes.items()}
        else:
            text = _ADDRESS.sub("", repr(value))
    yield at, text, in_object
    if depth < _DEEPEST and objects <= _MOST_NESTED_OBJECTS:
        for name, member in members.items():
            yield from _parts(member, at + name, depth + 1, objects)


def _attributes(value: object) -> dict[str, object]:
    """Without asking the object, which may be a lazy one."""
    with suppress(AttributeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}
