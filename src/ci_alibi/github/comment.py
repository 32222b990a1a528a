"""Keeps the pull request's one comment up to date.

GitHub has no conditional write for a comment, and jobs finish at the same moment. So a job reads, merges and writes,
waits for any rival write to land, and goes round again until it reads what it would write.
"""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from github import GithubException
from github.IssueComment import IssueComment

from ci_alibi.github import ledger
from ci_alibi.github.client import GitHubUnavailable, connect, translate_faults, within_deadline
from ci_alibi.github.context import Context
from ci_alibi.github.ledger import Ledger
from ci_alibi.github.redact import redact
from ci_alibi.render.digest import Digest, Job, blocks
from ci_alibi.render.layout import size
from ci_alibi.render.links import Links
from ci_alibi.render.markdown import markdown

MOST_BYTES = 65_000  # GitHub refuses 65,537 characters.
ACTIONS_BOT = "github-actions[bot]"
_PURPOSE = "update the pull request's comment"
_PERMISSION = "pull-requests: write"
_SETTLE_SECONDS = (1.5, 3.0)
_MOST_ROUNDS = 10
_MOST_FAULTS = 3


def keep_comment(jobs: Sequence[Job], context: Context) -> str:
    """Merge `jobs` into the comment, and say what came of it. Raises `GitHubUnavailable`."""
    stamped = [ledger.stamp(replace(job, result=redact(job.result, context.secrets))) for job in jobs]
    with translate_faults(_PURPOSE, permission=_PERMISSION):
        thread = _Thread(context)
    return within_deadline(_PURPOSE, lambda: _converge(thread, stamped))


def comment_body(state: Ledger, links: Links) -> str:
    marker = ledger.pack(state)
    return f"{markdown(Digest(state.jobs, state.awaited), links, MOST_BYTES - size(marker) - 1)}\n{marker}"


def _converge(thread: _Thread, jobs: Sequence[Job]) -> str:
    faults = 0
    for _ in range(_MOST_ROUNDS):
        try:
            with translate_faults(_PURPOSE, permission=_PERMISSION):
                if outcome := thread.advance(jobs):
                    return outcome
        except GitHubUnavailable as fault:
            # A write that failed may have been carried out all the same. The next round's read tells.
            faults += 1
            if not thread.writing or faults == _MOST_FAULTS or not (fault.transient or fault.status == 404):
                raise
        time.sleep(random.uniform(*_SETTLE_SECONDS))
    raise GitHubUnavailable(f"Cannot {_PURPOSE}: other jobs keep rewriting it. Let one job run `alibi report`.")


def _deserves_comment(job: Job) -> bool:
    result = job.result
    return blocks(result) or bool(result.findings or result.claims or result.list_changes)


def _head_of(job: Job, context: Context) -> str | None:
    return (job.result.github and job.result.github.head_sha) or context.head_sha


class _Thread:
    """The comments of one pull request."""

    def __init__(self, context: Context) -> None:
        assert context.repository and context.pull_number
        self.context = context
        self.number = context.pull_number
        self.github = connect(context)
        self.repository = self.github.get_repo(context.repository)
        self.writing = False

    def advance(self, jobs: Sequence[Job]) -> str | None:
        """Make at most one round of writes. Return the outcome once none is needed."""
        self.writing = False
        head = self.repository.get_pull(self.number).head.sha
        jobs = [job for job in jobs if _head_of(job, self.context) in (head, None)]
        if not jobs:
            return "The pull request has a newer commit, so the comment is left to that commit's run."
        comments = self._ours()
        if not comments and not any(map(_deserves_comment, jobs)):
            return "Nothing failed, so there is no comment."
        stored = [state for comment in comments if (state := ledger.unpack(comment.body))]
        if any(state.head_sha != head for state in stored) and self.repository.get_pull(self.number).head.sha != head:
            return self.advance(jobs)  # A push overtook the first look, and its run may be what wrote the comment.
        state = _merge(stored, head).with_jobs(jobs)
        if len(comments) == 1 and stored and ledger.outline(stored[0].on(head)) == ledger.outline(state):
            return f"The comment is up to date: {comments[0].html_url}"
        self._write(comments, comment_body(state, Links(self.context.server_url, self.context.repository)))
        return None

    def _write(self, comments: Sequence[IssueComment], body: str) -> None:
        self.writing = True
        if not comments:
            self.repository.get_issue(self.number).create_comment(body)
            return
        oldest, *twins = comments
        oldest.edit(body)
        for twin in twins:
            twin.delete()

    def _ours(self) -> list[IssueComment]:
        """Oldest first. Anyone can copy the marker, so the author must be right too."""
        return [
            comment
            for comment in self.repository.get_issue(self.number).get_comments()
            if ledger.is_marked(comment.body or "")
            and comment.user
            and (comment.user.login == ACTIONS_BOT or comment.user.login == self._login)
        ]

    @cached_property
    def _login(self) -> str:
        """Whose token this is. An app's token may not ask for the user, and only GraphQL names the app."""
        try:
            return self.github.get_user().login
        except GithubException as error:
            if error.status != 403:
                raise
        with suppress(GithubException):
            _, reply = self.github.requester.graphql_query("query { viewer { login } }", {})
            return str(reply["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"
        return ACTIONS_BOT


def _merge(stored: Sequence[Ledger], head: str) -> Ledger:
    """Jobs that found no comment at the same moment have each posted one."""
    merged = stored[0].on(head) if stored else Ledger(head)
    for twin in stored[1:]:
        merged = merged.with_jobs(twin.on(head).jobs)
    return merged
