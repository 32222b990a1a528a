"""Reads the `/alibi accept` comments of a pull request, and the results that they may speak of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from ci_alibi.github.client import Rest, translate_faults, within_deadline
from ci_alibi.github.context import Context
from ci_alibi.github.issues import IssueReader
from ci_alibi.model.result import Result
from ci_alibi.publish.artifacts import Artifacts
from ci_alibi.publish.comment import read_state
from ci_alibi.system.errors import AlibiError
from ci_alibi.verdict.acceptance import Grant, Request, grants, requested

_SECONDS = 30
_SAME_MOMENT_S = 1  # GitHub's two times can differ by this for a comment that was never edited.


class _Author(Struct):
    login: str
    type: str = ""


class Comment(Struct):
    id: int
    created_at: datetime
    updated_at: datetime
    user: _Author | None = None
    body: str | None = None


@dataclass(frozen=True)
class Accepted:
    grants: tuple[Grant, ...] = ()
    earlier: Result | None = None
    """This job's result of its last attempt."""
    notes: tuple[str, ...] = ()


def requests_on(rest: Rest, pull: int) -> list[Request]:
    with translate_faults("look for accepted failures", permission="pull-requests: read"):
        return requests_in(rest, rest.each(f"issues/{pull}/comments", None, Comment))


def requests_in(rest: Rest, comments: Iterable[Comment]) -> list[Request]:
    """Those of people. A bot may repeat what anyone wrote. Call it inside `translate_faults`."""
    lines = [
        (comment, comment.user.login, text)
        for comment in comments
        if comment.user and comment.user.type == "User"
        for text in requested(comment.body or "")
    ]
    writers = IssueReader(rest).writers({login for _, login, _ in lines})
    return [
        Request(
            text=text,
            by=login,
            comment=comment.id,
            written=int(comment.created_at.timestamp()),
            edited=(comment.updated_at - comment.created_at).total_seconds() > _SAME_MOMENT_S,
            may_write=login in writers,
        )
        for comment, login, text in lines
    ]


def accepted_in(context: Context, job: str) -> Accepted:
    """What stands accepted for the context's commit. Where nobody has asked, that takes one request."""
    assert context.origination
    try:
        return within_deadline("look for accepted failures", lambda: _accepted(context, job), _SECONDS)
    except AlibiError as error:
        return Accepted(notes=(str(error),) if context.origination.attempt > 1 else ())


def _accepted(context: Context, job: str) -> Accepted:
    assert context.pull_number and context.origination
    rest, run = Rest(context), context.origination
    if not (requests := [one for one in requests_on(rest, context.pull_number) if one.may_write]):
        return Accepted()
    own: list[Result] = []
    notes: tuple[str, ...] = ()
    try:
        own = Artifacts(rest, ()).attempts_of(run.run_id, job, run.job_id) if run.attempt > 1 else []
    except AlibiError as error:
        notes = (f"The tests ran again, as this job's earlier result could not be read. {error}",)
    reported = [*own, *(stored.result for stored in read_state(context).jobs)]
    # Two results of one attempt are those of two jobs with one name, and neither can stand for this one.
    one_job = len({result.github.attempt for result in own if result.github}) == len(own)
    return Accepted(tuple(grants(requests, reported)), own[-1] if own and one_job else None, notes)
