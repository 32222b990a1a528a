"""Tells what state a test left changed, and which tests that makes suspects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ci_alibi.model.recording import Leak

_PRESENT = "present"  # The probe's value for what is either there or not.
_LONGEST_VALUE = 60


def lasting(leaks: Mapping[str, Sequence[Leak]]) -> dict[str, list[Leak]]:
    """Without the changes that had been undone by the end, such as those of a module's fixture."""
    everything = [leak for own in leaks.values() for leak in own]
    start = {leak.what: leak.before for leak in reversed(everything)}
    end = {leak.what: leak.after for leak in everything}
    kept = {test: [leak for leak in own if start[leak.what] != end[leak.what]] for test, own in leaks.items()}
    return {test: own for test, own in kept.items() if own}


def changers(leaks: Mapping[str, Sequence[Leak]]) -> list[list[str]]:
    """For each piece of state, the tests that changed it."""
    tests: dict[str, list[str]] = {}
    for test, own in leaks.items():
        for leak in own:
            tests.setdefault(leak.what, []).append(test)
    return list(tests.values())


def named_in(text: str, leaks: Sequence[Leak]) -> list[Leak]:
    """Those whose name or new value turns up in an error."""
    words = set(re.findall(r"\w{4,}", text.replace("_", " "))) - {"None", "True", "False", "test", "tests", "torch"}
    return [leak for leak in leaks if words & set(re.findall(r"[^\W_]{4,}", f"{leak.what} {leak.after}"))]


def in_words(leak: Leak) -> str:
    what, before, after = leak
    if what.startswith("$"):  # Its value may be a secret.
        return f"{'unset' if after is None else 'set' if before is None else 'changed'} the variable {what[1:]}"
    if _PRESENT in (before, after):
        return f"left {what}" if after else f"undid {what}"
    old, new = before or "unset", after or "unset"
    alike = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = alike - _LONGEST_VALUE // 3 if alike > _LONGEST_VALUE // 2 else 0
    return f"{what} {_part(old, start)} → {_part(new, start)}"


def _part(value: str, start: int) -> str:
    return "…" * bool(start) + value[start : start + _LONGEST_VALUE] + "…" * (len(value) > start + _LONGEST_VALUE)
