"""Decides which failures a person has accepted with `/alibi accept TEST reason`.

A request names no commit. It covers only a failure that had been reported for the head commit when it was written, so
a later push ends it, and so does one that raced with it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from ci_alibi.model.result import Acceptance, Finding, Result
from ci_alibi.verdict.jobs import blocks, concluded

_COMMAND = re.compile(r"/alibi\s+accept(?:\s+(.*))?", re.IGNORECASE)
_QUOTED = re.compile(r"""(`+|["'])(.+?)\1(?=[\s:]|$)(.*)""")
_MOST_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Request:
    """One line of a comment that asks to accept a failure."""

    text: str
    """What follows `/alibi accept`."""
    by: str
    comment: int
    written: int
    """In seconds since 1970."""
    edited: bool = False
    may_write: bool = False


@dataclass(frozen=True)
class Grant:
    test: str
    signatures: frozenset[tuple[str, ...]]
    """The ways in which it had failed."""
    acceptance: Acceptance


@dataclass(frozen=True)
class Refusal:
    why: str
    test: str = ""
    """The name that was given, where no blocking test has it."""


def requested(body: str) -> list[str]:
    """The requests with which a comment begins. One that is quoted further down is none."""
    lines = (_COMMAND.fullmatch(line.strip()) for line in body.splitlines() if line.strip())
    return [match[1] or "" for match in takewhile(bool, lines) if match][:_MOST_LINES]


def weigh(request: Request, reported: Sequence[Result]) -> Grant | Refusal:
    """`reported` are the results that are known for the head commit."""
    if not request.may_write:
        return Refusal("Only someone with write access can accept a failure.")
    if request.edited:  # Its time and its author no longer vouch for its text.
        return Refusal("An edited comment accepts nothing. Write a new one.")
    candidates = [(one, result) for result in reported for one in result.findings if one.blocking or one.accepted]
    test, reason = _split(request.text, {finding.test for finding, _ in candidates})
    if not (named := [(finding, result) for finding, result in candidates if finding.test == test]):
        return Refusal("No test of that name blocks this commit." if test else "Name the test.", test)
    if not reason:
        return Refusal("Give a reason after the test's name.")
    if not (seen := frozenset(finding.signature for finding, result in named if _was_known(finding, result, request))):
        return Refusal("This commit's failure was reported after your comment. Look at it, and write a new one.")
    return Grant(test, seen, Acceptance(by=request.by, reason=reason[:500], comment=request.comment))


def grants(requests: Iterable[Request], reported: Sequence[Result]) -> list[Grant]:
    return [found for request in requests if isinstance(found := weigh(request, reported), Grant)]


def accept(finding: Finding, granted: Sequence[Grant]) -> Finding:
    """The finding under the grants that stand now. One whose comment is gone blocks again."""
    if not (finding.blocking or finding.accepted):
        return finding
    for grant in granted:
        if grant.test == finding.test and finding.signature in grant.signatures:
            return replace(finding, blocking=False, alibi="accepted", accepted=grant.acceptance)
    return replace(finding, blocking=True, alibi=None, accepted=None) if finding.accepted else finding


def judged_again(result: Result, granted: Sequence[Grant]) -> Result:
    """Only a result that blocks for its findings can change."""
    findings = tuple(accept(finding, granted) for finding in result.findings)
    return result if findings == result.findings else concluded(replace(result, findings=findings))


def without_the_suite(earlier: Result, commit: str | None, granted: Sequence[Grant]) -> Result | None:
    """The job's earlier result, if the grants clear it and its failures hid nothing that a run has still to show."""
    if not (earlier.accounted and commit and earlier.commit == commit and blocks(earlier)):
        return None
    return None if blocks(again := judged_again(earlier, granted)) else again


def _was_known(finding: Finding, result: Result, request: Request) -> bool:
    if finding.accepted and finding.accepted.comment == request.comment:
        return True
    return result.github is not None and 0 < result.github.ended < request.written


def _split(text: str, tests: Collection[str]) -> tuple[str, str]:
    """The test and the reason. A name may hold blanks, so the longest that is known wins, unless one is quoted."""
    bare = [test for test in tests if f"{text} ".startswith((f"{test} ", f"{test}\t", f"{test}: "))]
    if bare:
        test = max(bare, key=len)
        rest = text[len(test) :]
    elif quoted := _QUOTED.fullmatch(text):
        test, rest = quoted[2].strip(), quoted[3]
    else:
        test, _, rest = text.partition(" ")
    return test, rest.removeprefix(":").strip()
