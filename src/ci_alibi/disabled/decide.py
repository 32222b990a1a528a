"""Sorts the entries of all sources into those in force and those that the pull request claims to fix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from difflib import get_close_matches

from ci_alibi.disabled.changes import Changes
from ci_alibi.disabled.entry import Entry, Listing
from ci_alibi.disabled.platforms import ALIASES, KNOWN, detect_platforms
from ci_alibi.disabled.policy import Policy
from ci_alibi.disabled.references import Home, Reference

_MOST_NOTES = 10


@dataclass(frozen=True, kw_only=True)
class Claims:
    issues: frozenset[Reference] = frozenset()
    unread: str | None = None
    """Why there may be more."""


def today() -> date:
    return datetime.now(UTC).date()


def decide(listing: Listing, claims: Claims, changes: Changes, home: Home, platforms: Sequence[str]) -> Policy:
    def is_claimed(entry: Entry) -> bool:
        issue = Reference.of_entry(entry) if claims.issues else None
        return issue is not None and home.is_among(issue, claims.issues)

    day = today()
    unclaimed = [entry for entry in listing.entries if not is_claimed(entry)]
    disabling = [entry for entry in unclaimed if not entry.expired(day)]
    notes = [*_capped(listing.notes), *_expiry_note([entry for entry in unclaimed if entry.expired(day)])]
    notes += unknown_platform_notes(listing.entries, platforms)
    if claims.unread:
        disabling = [entry for entry in disabling if not can_be_claimed(entry, home)]
        notes.append(
            f"{claims.unread} Any issue may be one that it claims to fix, so none disables a test in this run."
        )
    return Policy(
        disabling=tuple(disabling),
        claimed_by_text=tuple(filter(is_claimed, listing.entries + listing.closed)),
        changes=changes,
        closed=listing.closed,
        own_platforms=tuple(platforms),
        notes=tuple(notes),
    )


def can_be_claimed(entry: Entry, home: Home) -> bool:
    issue = Reference.of_entry(entry)
    return issue is not None and home.owns(issue)


def unknown_platform_notes(entries: Iterable[Entry], own: Sequence[str]) -> list[str]:
    known = KNOWN | set(detect_platforms({}, own))
    sources = {name: entry.source for entry in entries for name in entry.platforms if name not in known}
    notes = []
    for name, source in sources.items():
        near = get_close_matches(name, [*known, *ALIASES], 1)
        hint = f"Did you mean `{near[0]}`?" if near else "It applies only in jobs that pass it to --platforms."
        notes.append(f"{source}: unknown platform `{name[:80]}`, which disables nothing here. {hint}")
    return _capped(notes)


def _expiry_note(expired: list[Entry]) -> Iterator[str]:
    if expired:
        first = expired[0]
        more = f" So have {len(expired) - 1} more: see `alibi disabled`." if expired[1:] else ""
        yield f"{first.source}: the entry for {first.test} has expired ({first.until}) and disables nothing.{more}"


def _capped(notes: Sequence[str]) -> list[str]:
    rest = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], f"… and {rest} more remarks on the disabled lists."] if rest > 0 else list(notes)
