"""Entries that must not turn a test off, and changes of the list that must not go unseen."""

from dataclasses import replace
from datetime import date

import pytest

from ci_alibi.disabled.changes import compare_lists
from ci_alibi.disabled.entry import Entry, Listing
from ci_alibi.disabled.policy import Claims, build_policy
from ci_alibi.disabled.references import Home, Reference
from ci_alibi.reports.case import Case

TEST, OTHER = "tests/test_net.py::test_fetch", "tests/test_net.py::test_post"
PAST, TODAY, LATER = date(2001, 1, 1), date(2020, 1, 1), date(2999, 1, 1)
ENTRY = Entry(test=TEST, issue="#41")
WHOLE_FILE = Entry(test="tests/test_net.py")
FIXES = Claims(issues=frozenset({Reference(None, 41)}))


def entry(*platforms, **changes):
    return replace(ENTRY, platforms=platforms, **changes)


def policy(entries=(ENTRY,), base=None, closed=(), claims=None):
    """For a job on the platform `arm`. `base` is the list before the pull request, if that changes it."""
    changes = compare_lists(entries if base is None else base, entries, TODAY)
    listing = Listing(entries=tuple(entries), closed=tuple(closed))
    return build_policy(listing, claims or Claims(), changes, Home("acme/widgets"), ["arm"])


def resolve(**facts):
    return policy(**facts).resolve([TEST, OTHER], python=None, env={})


UNREAD = Claims(unread="The pull request cannot be read.")
NOT_OFF = {
    "another test's entry": ({}, {"entries": [entry(test=OTHER)]}),
    "another platform's entry": ({"entries": [entry("arm")]}, {"entries": [entry("riscv")]}),
    "an expired entry": ({"entries": [entry(until=LATER)]}, {"entries": [entry(until=PAST)]}),
    "a closed issue": ({}, {"entries": [], "closed": [ENTRY]}),
    "a claim that may be unread": ({"claims": UNREAD, "entries": [entry(issue="other/repo#41")]}, {"entries": [ENTRY]}),
    "a claim": ({"claims": Claims(issues=frozenset({Reference(None, 7)}))}, {"claims": FIXES}),
    "a claim, beside a wider entry": ({"entries": [WHOLE_FILE, ENTRY]}, {"claims": FIXES}),
    "a removed entry, beside a wider one": ({"entries": [WHOLE_FILE]}, {"base": [WHOLE_FILE, ENTRY]}),
}


@pytest.mark.parametrize(("control", "change"), NOT_OFF.values(), ids=NOT_OFF)
def test_the_test_is_not_off(control, change):
    assert TEST not in resolve(**control | change).off
    assert TEST in resolve(**control).off


CLAIMS = {
    "its issue": {"claims": FIXES},
    "its closed issue": {"claims": FIXES, "entries": [], "closed": [ENTRY]},
    "the issue of its expired entry": {"claims": FIXES, "entries": [entry(until=PAST)]},
    "its issue, while the change adds a wider entry": {
        "claims": FIXES,
        "base": [ENTRY],
        "entries": [ENTRY, WHOLE_FILE],
    },
    "a removed entry": {"base": [ENTRY], "entries": []},
    "a removed entry that had expired": {"base": [entry(until=PAST)], "entries": []},
    "an entry made to expire": {"base": [ENTRY], "entries": [entry(until=PAST)]},
    "an entry narrowed from everywhere": {"base": [ENTRY], "entries": [entry("riscv")]},
    "an entry that loses this platform": {"base": [entry("arm", "riscv")], "entries": [entry("riscv")]},
    "one of its two entries": {"base": [entry("arm"), entry("riscv")], "entries": [entry("riscv")]},
    "an entry narrowed to another test": {"base": [WHOLE_FILE], "entries": [entry(test=OTHER)]},
    "a removed entry, beside a wider one that keeps one of its forms": {
        "base": [ENTRY, WHOLE_FILE, replace(WHOLE_FILE, platforms=("riscv",))],
        "entries": [WHOLE_FILE],
    },
}


@pytest.mark.parametrize("facts", CLAIMS.values(), ids=CLAIMS)
def test_a_claim_has_to_be_proved_here(facts):
    assert TEST in resolve(**facts).claimed
    reported = Case(classname="tests.test_net", name="test_fetch", outcome="passed")
    assert policy(**facts).resolve_cases([reported], env={}).claimed
    control = resolve()
    assert not control.claimed


def test_a_claim_for_another_platform_is_remembered():
    assert TEST in resolve(entries=[entry("riscv")], claims=FIXES).claimed_elsewhere


GROWN = {
    "a new entry": ([], [ENTRY]),
    "a new entry beside another test's": ([entry(test=OTHER)], [entry(test=OTHER), ENTRY]),
    "one more platform": ([entry("arm")], [entry("arm", "riscv")]),
    "every platform": ([entry("arm")], [ENTRY]),
    "a later last day": ([entry(until=TODAY)], [entry(until=LATER)]),
    "no last day": ([entry(until=LATER)], [ENTRY]),
    "an expired entry renewed": ([entry(until=PAST)], [entry(until=TODAY)]),
    "every platform, for longer": ([entry("arm"), entry(until=TODAY)], [ENTRY]),
}


@pytest.mark.parametrize(("base", "head"), GROWN.values(), ids=GROWN)
def test_a_change_cannot_turn_a_test_off_unseen(base, head):
    assert [change.test for change in policy(head, base).list_changes] == [TEST]
    control = policy(head)
    assert not control.list_changes
