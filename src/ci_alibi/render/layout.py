"""Fits sections of Markdown into a number of bytes, and says what it left out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

_RESERVE = 1000  # Held back for each later part, so that the first cannot crowd out the others.
_FRAME = 400  # More than the folds and the "and N more" line of one part take.
_BYTES_PER_FULL_ITEM = 3500


@dataclass(frozen=True)
class Item:
    brief: str
    """One line of a list."""
    full: Callable[[], str] = str
    """Its whole text. Of thousands of items, few get the room for that."""
    weight: int = 1
    """How much of its part's total it stands for."""


@dataclass(frozen=True, kw_only=True)
class Part:
    title: str
    """Trusted, and plain enough to be both Markdown and HTML."""
    total: int
    items: Iterable[Item]
    """Read only as far as there is room."""
    folded: bool = False


def size(text: str) -> int:
    return len(text.encode())


def fold(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def fit(parts: Sequence[Part], room: int) -> list[str]:
    """The parts' text, within `room` bytes. Earlier parts get the room first, and every title always appears."""
    most_in_full = room // _BYTES_PER_FULL_ITEM
    rendered = []
    for index, part in enumerate(parts):
        text = _fit_part(part, room - _RESERVE * (len(parts) - index - 1), most_in_full)
        room -= size(text) + 2
        rendered.append(text)
    return rendered


def _fit_part(part: Part, room: int, most_in_full: int) -> str:
    room -= _FRAME + size(part.title)
    full: list[str] = []
    brief: list[str] = []
    left = part.total
    for item in part.items:
        whole = item.full() if not brief and len(full) < most_in_full else ""
        in_full = whole and size(whole) + 2 <= room
        text = whole if in_full else f"- {item.brief}"
        room -= size(text) + 2
        if room < 0:
            break
        (full if in_full else brief).append(text)
        left -= item.weight
    if left > 0:
        brief.append(f"- … and {left:,} more. Each job's summary and result file have the rest.")
    listing = "\n".join(brief)
    if full and brief:
        listing = fold("The rest", listing)
    body = "\n\n".join(filter(None, [*full, listing]))
    return fold(part.title, body) if part.folded else f"### {part.title}\n\n{body}"
