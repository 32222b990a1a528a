"""Sets aside the fields that a `repr` shows on one commit only."""

from __future__ import annotations

import re
from functools import lru_cache

_RECORD = re.compile(r"\b([A-Z]\w*)\((?=\w+=)")
_IN_RECORD = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|, (?=\w+=)|[][(){}]""")
_LONGEST_RECORD = 5000


def with_shared_fields(own: str, texts: set[str]) -> tuple[str, set[str]]:
    """`User(age=3, nick='')` is `User(age=3)`, if the class has gained that field or lost it."""
    ours, theirs = _records(own), [record for text in texts for record in _records(text)]
    odd = set()
    for side, other in [(ours, theirs), (theirs, ours)]:
        for kind in {kind for kind, _ in side} & {kind for kind, _ in other}:
            always = set.intersection(*(set(fields) for name, fields in side if name == kind))
            ever = set.union(*(set(fields) for name, fields in other if name == kind))
            odd |= {(kind, name) for name in always - ever} if always & ever else set()
    return (_without(own, odd), {_without(text, odd) for text in texts}) if odd else (own, texts)


@lru_cache(maxsize=512)
def _records(text: str) -> list[tuple[str, dict[str, tuple[int, int]]]]:
    """Each `Class(field=value, ...)` that is whole, with where its fields begin and end."""
    found = []
    for record in _RECORD.finditer(text):
        fields, start, depth = {}, record.end(), 0
        for mark in _IN_RECORD.finditer(text, start, start + _LONGEST_RECORD):
            if not depth and mark[0] in (", ", ")"):
                fields[text[start : text.index("=", start)]], start = (start, mark.start()), mark.end()
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0:
                found += [(record[1], fields)] if mark[0] == ")" else []
                break
    return found


def _without(text: str, odd: set[tuple[str, str]]) -> str:
    spans = [span for kind, fields in _records(text) for name, span in fields.items() if (kind, name) in odd]
    kept, done = [], 0
    for start, end in sorted(spans):
        kept.append(text[done:start])
        done = max(done, end)
    return re.sub(r"(?<=\()(, )+|(, )+(?=, |\))", "", "".join([*kept, text[done:]]))
