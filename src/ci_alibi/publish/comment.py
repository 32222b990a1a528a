"""Keeps the pull request's one comment up to date.

GitHub has no conditional write for a comment, and jobs finish at the same moment. So a job reads, merges and writes,
waits for any rival write to land, and goes round again until it reads what it would write.
"""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from ci_alibi.github.client import GitHubUnavailable, translate_faults, within_deadline
from ci_alibi.github.comments import Comment, PullComments
from ci_alibi.github.context import Context
from ci_alibi.model.commit import OtherJobs, PassCount
from ci_alibi.model.issue import ACTIONS_BOT
from ci_alibi.publish import comment_state
from ci_alibi.publish.comment_state import CommentState
from ci_alibi.render.digest import Digest, JobResult, has_news
from ci_alibi.render.layout import size
from ci_alibi.render.links import Links
from ci_alibi.render.markdown import markdown

MOST_BYTES = 65_000  # GitHub refuses 65,537 characters.
_PURPOSE = "update the pull request's comment"
_PERMISSION = "pull-requests: write"
_SETTLE_SECONDS = (1.5, 3.0)
_MOST_ROUNDS = 10
_MOST_FAULTS = 3


@dataclass(frozen=True)
class CommentUpdate:
    """What one job has for the comment. Its results are masked and stamped."""

    jobs: Sequence[JobResult] = ()
    other_jobs: OtherJobs = field(default_factory=OtherJobs)
    pass_counts: Sequence[PassCount] = ()


def write_comment(update: CommentUpdate, context: Context) -> str:
    """Merge `update` into the comment, and say what came of it. Raises `GitHubUnavailable`."""
    with translate_faults(_PURPOSE, permission=_PERMISSION):
        writer = _Writer(context)
    return within_deadline(_PURPOSE, lambda: _converge(writer, update))


def read_state(context: Context) -> CommentState:
    """What the comment holds about the context's commit."""
    purpose = "read the pull request's comment"

    def read() -> CommentState:
        with translate_faults(purpose, permission="pull-requests: read"):
            return _merge(_stored(_Writer(context).ours()), context.head_sha or "")

    return within_deadline(purpose, read)


def comment_body(state: CommentState, links: Links) -> str:
    marker = comment_state.pack(state)
    digest = Digest(state.jobs, state.awaited, state.other_jobs, state.pass_counts)
    return f"{markdown(digest, links, MOST_BYTES - size(marker) - 1)}\n{marker}"


def _converge(writer: _Writer, update: CommentUpdate) -> str:
    faults = 0
    for _ in range(_MOST_ROUNDS):
        try:
            with translate_faults(_PURPOSE, permission=_PERMISSION):
                if outcome := writer.advance(update):
                    return outcome
        except GitHubUnavailable as fault:
            # A write that failed may have been carried out all the same. The next round's read tells.
            faults += 1
            if not writer.writing or faults == _MOST_FAULTS or not (fault.transient or fault.status == 404):
                raise
        time.sleep(random.uniform(*_SETTLE_SECONDS))
    raise GitHubUnavailable(f"Cannot {_PURPOSE}: other jobs keep rewriting it. Let one job run `alibi report`.")


def _head_of(job: JobResult, context: Context) -> str | None:
    return (job.result.github and job.result.github.head_sha) or context.head_sha


class _Writer:
    """Alibi's comment on one pull request, and any copies that rival jobs posted."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._pull = PullComments(context)
        self.writing = False

    def advance(self, update: CommentUpdate) -> str | None:
        """Make at most one round of writes. Return the outcome once none is needed."""
        self.writing = False
        context = self.context
        head = self._pull.head_sha()
        jobs = [job for job in update.jobs if _head_of(job, context) in (head, None)]
        if not jobs and (update.jobs or context.head_sha != head):
            return "The pull request has a newer commit, so the comment is left to that commit's run."
        comments = self.ours()
        if not (
            comments or update.other_jobs.checks or update.pass_counts or any(has_news(job.result) for job in jobs)
        ):
            return "Nothing failed, so there is no comment."
        stored = _stored(comments)
        if any(state.head_sha != head for state in stored) and self._pull.head_sha() != head:
            return self.advance(update)  # A push overtook the first look, and its run may be what wrote the comment.
        state = (
            _merge(stored, head).with_jobs(jobs).with_other_jobs(update.other_jobs).with_pass_counts(update.pass_counts)
        )
        body = comment_body(state, Links(context.server_url, context.repository, context.pull_number))
        if len(comments) == 1 and (comments[0].body == body or _holds(stored, state)):
            return f"The comment is up to date: {comments[0].html_url}"
        self._write(comments, body)
        return None

    def _write(self, comments: Sequence[Comment], body: str) -> None:
        self.writing = True
        if not comments:
            self._pull.post(body)
            return
        oldest, *twins = comments
        oldest.edit(body)
        for twin in twins:
            twin.delete()

    def ours(self) -> list[Comment]:
        """Alibi's comments, oldest first. Anyone can copy the marker, so the author must be right too."""
        return [
            comment
            for comment in self._pull.oldest_first()
            if comment_state.is_marked(comment.body or "")
            and comment.user
            and (comment.user.login == ACTIONS_BOT or comment.user.login == self._pull.own_login)
        ]


def _stored(comments: Sequence[Comment]) -> list[CommentState]:
    return [state for comment in comments if (state := comment_state.unpack(comment.body))]


def _holds(stored: Sequence[CommentState], state: CommentState) -> bool:
    return any(
        one.head_sha == state.head_sha and comment_state.outline(one) == comment_state.outline(state) for one in stored
    )


def _merge(stored: Sequence[CommentState], head: str) -> CommentState:
    """One state from those of several comments. Jobs that found none at the same moment have each posted one."""
    merged = stored[0].on(head) if stored else CommentState(head)
    for twin in stored[1:]:
        other = twin.on(head)
        merged = merged.with_jobs(other.jobs).with_other_jobs(other.other_jobs).with_pass_counts(other.pass_counts)
    return merged
