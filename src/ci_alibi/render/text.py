"""Small pieces of wording that every output shares."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ci_alibi.system.masking import mask_values

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Control characters but tab and line feed, line separators, the overrides that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
# The runner obeys `::command::` after leading blanks, and `##[command]` anywhere in a line.
_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Drop colours and secrets, and spell out every character that would act instead of showing."""
    plain = mask_values(_COLOUR.sub("", text).replace("\r\n", "\n"))
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], plain)


def inert(text: str) -> str:
    """Make untrusted text harmless in a terminal and in an Actions log."""
    return _COMMAND.sub(r"\g<0> ", printable(text))


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str, length: int) -> str:
    return clip(printable(text[: 2 * length]).strip().replace("\n", " "), length)


def abridge(text: str, lines: int = 14, width: int = 200) -> str:
    """Keep both ends of a long excerpt: the start says where, the end says what."""
    rows = printable(text).strip("\n").rstrip().split("\n")
    if len(rows) > lines:
        kept = (lines - 1) // 2
        rows = [*rows[:kept], f"… {len(rows) - 2 * kept} more lines …", *rows[-kept:]]
    return "\n".join(clip(row, width) for row in rows)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], most: int) -> str:
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")
