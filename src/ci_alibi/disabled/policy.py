"""The lists and the pull request's claims, applied to the tests at hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ci_alibi.disabled.changes import Changes
from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.disabled.matchcases import CaseLike, CaseMatcher
from ci_alibi.disabled.platforms import Here, detect_platforms
from ci_alibi.model.result import ListChange


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """A test is in at most one of the four."""

    platforms: tuple[str, ...]
    off: dict[str, Entry] = field(default_factory=dict)
    claimed: dict[str, Entry] = field(default_factory=dict)
    claimed_elsewhere: dict[str, Entry] = field(default_factory=dict)
    """Claimed, but listed for other platforms only."""
    recently_fixed: dict[str, Entry] = field(default_factory=dict)
    """Covered by a DISABLED issue that was closed lately."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Policy:
    disabling: tuple[Entry, ...] = ()
    """In force on their platforms: not expired and not claimed."""
    claimed_by_text: tuple[Entry, ...] = ()
    changes: Changes = field(default_factory=Changes)
    closed: tuple[Entry, ...] = ()
    own_platforms: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def claimed_entries(self) -> tuple[Entry, ...]:
        return self.claimed_by_text + self.changes.removed

    @property
    def list_changes(self) -> tuple[ListChange, ...]:
        return self.changes.grown

    @property
    def empty(self) -> bool:
        """No test can be affected. There may still be notes."""
        return not (self.disabling or self.claimed_entries or self.closed)

    def resolve(
        self, tests: Sequence[str], *, python: str | None, env: Mapping[str, str], prefix: str = ""
    ) -> Resolution:
        """For node ids. Without `python`, the torch that is asked is that of the `python` on `env`'s PATH."""
        return self._apply(NodeMatcher(tests, prefix), Here(env=env, extra=self.own_platforms, python=python))

    def resolve_cases(self, cases: Sequence[CaseLike], *, env: Mapping[str, str], prefix: str = "") -> Resolution:
        """For a report's tests, keyed by `case_key`."""
        if self.empty:
            return Resolution(platforms=detect_platforms(env, self.own_platforms))
        return self._apply(CaseMatcher(cases, prefix), Here(env=env, extra=self.own_platforms, python=None))

    def _apply(self, matcher: NodeMatcher, here: Here) -> Resolution:
        covered = iter(matcher.covered([*self.disabling, *self.claimed_entries, *self.closed]))
        off: dict[str, Entry] = {}
        still_listed: set[str] = set()
        for entry, tests in zip(self.disabling, covered, strict=False):
            if tests and here.is_one_of(entry.platforms):
                _add(off, tests, entry)
                if entry in self.changes.rewritten:
                    still_listed.update(tests)
        claimed: dict[str, Entry] = {}
        elsewhere: dict[str, Entry] = {}
        for number, (entry, tests) in enumerate(zip(self.claimed_entries, covered, strict=False)):
            if number >= len(self.claimed_by_text):
                tests = [test for test in tests if test not in still_listed]
            _add(claimed if tests and here.is_one_of(entry.platforms) else elsewhere, tests, entry)
        fixed: dict[str, Entry] = {}
        for entry, tests in zip(self.closed, covered, strict=True):
            if here.may_be_one_of(entry.platforms):  # it only explains, which is not worth importing torch for
                _add(fixed, tests, entry)
        return Resolution(
            platforms=here.names,
            claimed=claimed,
            off=_without(off, claimed),
            claimed_elsewhere=_without(elsewhere, claimed, off),
            recently_fixed=_without(fixed, claimed, off, elsewhere),
            notes=here.notes,
        )


def _add(found: dict[str, Entry], tests: list[str], entry: Entry) -> None:
    for test in tests:
        found.setdefault(test, entry)


def _without(found: dict[str, Entry], *others: dict[str, Entry]) -> dict[str, Entry]:
    taken = set().union(*others)
    return {test: entry for test, entry in found.items() if test not in taken} if taken else found
