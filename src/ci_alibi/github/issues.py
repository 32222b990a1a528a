"""The API calls about issues: the search, who may write, and who changed an issue."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import msgspec
from github import Github, GithubException, RateLimitExceededException

from ci_alibi.github.client import GitHubUnavailable, Rest, connect, translate_faults, within_deadline
from ci_alibi.github.context import Context
from ci_alibi.model.issue import ACTIONS_BOT, GitHubIssue, Nodes, Timeline, User

_MOST_RESULTS, _MOST_PAGES = 1000, 10  # of one search
_FEW_AUTHORS = 3
_BATCH = 50
# Only GraphQL tells who edited a description.
_QUERY = """
query($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on Issue {
      number title body lastEditedAt
      userContentEdits(first: 100) { nodes { editedAt editor { __typename login } } }
      timelineItems(last: 100, itemTypes: [LABELED_EVENT, UNLABELED_EVENT, RENAMED_TITLE_EVENT, REOPENED_EVENT]) {
        nodes {
          __typename
          ... on LabeledEvent { createdAt actor { __typename login } label { name } }
          ... on UnlabeledEvent { createdAt actor { __typename login } label { name } }
          ... on RenamedTitleEvent { createdAt actor { __typename login } }
          ... on ReopenedEvent { createdAt actor { __typename login } }
        }
      }
    }
  }
}
"""


class _Rights(msgspec.Struct):
    push: bool = False


class _Collaborator(User):
    permissions: _Rights | None = None


class _Results(msgspec.Struct):
    total_count: int
    incomplete_results: bool
    items: list[GitHubIssue]


class IssueReader:
    """Reads a repository's issues. Call `search` and `writers` inside `translate_faults`."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._repository = str(rest.context.repository)
        self._can_write: dict[str, bool] = {"": False, ACTIONS_BOT: False}
        self._all_listed = False
        self.incomplete = False
        """A search timed out, and may have left issues out."""

    def search(self, state: str, word: str) -> Iterator[GitHubIssue]:
        """The issues with `word` in their title. The number of other issues costs nothing.

        Oldest first, so that a search that reaches GitHub's limit can go on from its last result.
        """
        since = ""
        while True:
            query = f"repo:{self._repository} is:issue {state} in:title {word}" + (since and f" created:>={since}")
            for page in islice(self._rest.pages("/search/issues", q=query, sort="created", order="asc"), _MOST_PAGES):
                results = msgspec.convert(page.reply, _Results)
                self.incomplete |= results.incomplete_results
                yield from results.items
            if not results.items or results.total_count <= _MOST_RESULTS:
                return
            if since == results.items[-1].created_at:
                self.incomplete = True
                return
            since = results.items[-1].created_at

    def writers(self, logins: set[str]) -> set[str]:
        """Those with write access. Many are looked up in the list of collaborators, while that is the cheaper way."""
        known, pages = self._can_write, self._rest.pages("collaborators")
        number = 1
        while not self._all_listed and len(logins - known.keys()) > max(_FEW_AUTHORS, number):
            try:
                page = next(pages)
            except GithubException as error:
                if error.status in (403, 404) and not isinstance(error, RateLimitExceededException):
                    break  # The token may not list them.
                raise
            listed = msgspec.convert(page.reply, list[_Collaborator])
            known |= {user.login: bool(user.permissions and user.permissions.push) for user in listed}
            self._all_listed = page.last
            number += 1
        known |= {login: not self._all_listed and self._look_up(login) for login in logins - known.keys()}
        return {login for login in logins if known[login]}

    def timelines(self, issues: Sequence[GitHubIssue]) -> Iterator[Timeline]:
        """Who labelled and changed each issue. Raises `GitHubUnavailable`."""
        for start in range(0, len(issues), _BATCH):
            batch = [issue.node_id for issue in issues[start : start + _BATCH]]
            try:
                yield from self._query(batch)
            except GitHubUnavailable as fault:
                if not fault.transient:
                    raise
                yield from self._query(batch)  # The connection repeats no POST, and this one only reads.

    def _query(self, node_ids: Sequence[str]) -> list[Timeline]:
        with translate_faults("check who labelled and edited the issues", permission="issues: read"):
            reply = self._rest.github.requester.graphql_query(_QUERY, {"ids": node_ids})[1]
            return msgspec.convert(reply["data"], Nodes[Timeline]).nodes

    def _look_up(self, login: str) -> bool:
        try:
            return self._rest.github.get_repo(self._repository).get_collaborator_permission(login) in ("admin", "write")
        except GithubException as error:
            if error.status == 404:  # an app, or an account that is gone
                return False
            raise


def closed_among(context: Context, numbers: Collection[int]) -> set[int]:
    """Which of these issues are closed. It takes one request for each."""
    purpose = "check which issues are closed"

    def is_closed(github: Github, number: int) -> bool:
        try:
            return github.get_repo(str(context.repository)).get_issue(number).state == "closed"
        except GithubException as error:
            if error.status in (404, 410):  # never there, or deleted
                return False
            raise

    def fetch() -> set[int]:
        github = connect(context)
        with translate_faults(purpose, permission="issues: read"):
            return {number for number in numbers if is_closed(github, number)}

    return within_deadline(purpose, fetch)
