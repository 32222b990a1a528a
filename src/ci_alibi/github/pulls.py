"""What a pull request says now. The event's payload can be older: a re-run replays it."""

from __future__ import annotations

from dataclasses import dataclass

from github import UnknownObjectException

from ci_alibi.github.client import connect, translate_faults, within_deadline
from ci_alibi.github.context import Context

_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class PullText:
    body: str
    commit_messages: tuple[str, ...]
    commits: int
    """GitHub lists no more than 250 of them."""


def fetch_pull_text(context: Context, number: int) -> PullText:
    purpose = "read the pull request"

    def fetch() -> PullText:
        with translate_faults(purpose, permission="pull-requests: read"):
            pull = connect(context).get_repo(str(context.repository)).get_pull(number)
            body, commits = pull.body or "", int(pull.commits)
            messages = tuple(commit.commit.message for commit in pull.get_commits())
            return PullText(body=body, commit_messages=messages, commits=commits)

    return within_deadline(purpose, fetch, _SECONDS)


def branch_has_file(context: Context, branch: str, path: str) -> bool:
    purpose = f"look for {path} on {branch}"

    def look() -> bool:
        with translate_faults(purpose, permission="contents: read"):
            address = f"/repos/{context.repository}/contents/{path}"
            try:
                connect(context).requester.requestJsonAndCheck("GET", address, parameters={"ref": branch})
            except UnknownObjectException:
                return False
            return True

    return within_deadline(purpose, look, _SECONDS)
