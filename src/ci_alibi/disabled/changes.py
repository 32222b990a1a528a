"""What a pull request does to the repository's list file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from ci_alibi.disabled.entry import LIST_FILE, Entry
from ci_alibi.model.result import ListChange


@dataclass(frozen=True, kw_only=True)
class Changes:
    grown: tuple[ListChange, ...] = ()
    removed: tuple[Entry, ...] = ()
    """The base's entries that are gone, cut down to the platforms that they are gone from."""
    rewritten: frozenset[Entry] = frozenset()
    """Entries that the base lacks in this form. What they cover was not turned back on."""


def compare_lists(base: Sequence[Entry], head: Sequence[Entry], today: date) -> Changes:
    before, after = _by_test(base), _by_test(head)
    grown = (_growth(entry, before[entry.test]) for entry in head if not entry.expired(today))
    removed = (_loss(entry, after[entry.test], today) for entry in base)
    return Changes(
        grown=tuple(filter(None, grown)),
        removed=tuple(filter(None, removed)),
        rewritten=frozenset(new for new in head if all(old.platforms != new.platforms for old in before[new.test])),
    )


def _growth(entry: Entry, before: list[Entry]) -> ListChange | None:
    lasting = [old for old in before if (old.until or date.max) >= (entry.until or date.max)]
    if _uncovered(entry, lasting) is None:
        return None
    change = ListChange(test=entry.test, change="added", platforms=entry.platforms, issue=entry.issue)
    return replace(change, change="widened") if before else change


def _loss(entry: Entry, after: list[Entry], today: date) -> Entry | None:
    lost = _uncovered(entry, [new for new in after if entry.expired(today) or not new.expired(today)])
    return None if lost is None else replace(entry, platforms=lost, source=f"{LIST_FILE} on the base")


def _uncovered(entry: Entry, others: list[Entry]) -> tuple[str, ...] | None:
    """The platforms of `entry` that `others` lack, empty for all, or None if they lack none."""
    if any(not other.platforms for other in others):
        return None
    if not entry.platforms:
        return ()
    return tuple(name for name in entry.platforms if all(name not in other.platforms for other in others)) or None


def _by_test(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.test].append(entry)
    return grouped
