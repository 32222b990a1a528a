"""Fetches DISABLED issues by search, so that the number of other issues costs nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import date, timedelta

import msgspec
from github import Github, GithubException, RateLimitExceededException

from ci_alibi.disabled.entry import Listing
from ci_alibi.disabled.issuetext import Issue, is_disabling, read_issue
from ci_alibi.github.client import connect, translate_faults, within_deadline
from ci_alibi.github.context import Context

BOT = "github-actions[bot]"
LABEL = "skipped"
RECENT = timedelta(days=30)
_SECONDS = 30
_PAGE = 100
_SEARCH_PAGES = 10  # a search gives its first 1,000 results
_FEW_AUTHORS = 3


class User(msgspec.Struct):
    login: str


class _Rights(msgspec.Struct):
    push: bool = False


class _Collaborator(User):
    permissions: _Rights | None = None


class _Label(msgspec.Struct):
    name: str = ""


class Found(msgspec.Struct):
    number: int
    title: str
    html_url: str
    state: str
    created_at: str
    updated_at: str
    closed_at: str | None = None
    state_reason: str | None = None
    user: User | None = None
    body: str | None = None
    labels: list[_Label] = []
    pull_request: object = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""

    @property
    def vouched_for(self) -> bool:
        """GitHub drops the labels of an author who may not set them."""
        return self.author == BOT or any(label.name.lower() == LABEL for label in self.labels)

    def read(self) -> Listing:
        return read_issue(Issue(number=self.number, title=self.title, body=self.body or "", url=self.html_url))


class _Results(msgspec.Struct):
    total_count: int
    incomplete_results: bool
    items: list[Found]


def fetch_disabled_issues(context: Context, today: date) -> Listing:
    purpose = "fetch the DISABLED issues"

    def fetch() -> Listing:
        with translate_faults(purpose, permission="issues: read"):
            return IssueReader(connect(context), str(context.repository)).listing(today)

    return within_deadline(purpose, fetch, _SECONDS)


def closed_among(context: Context, numbers: Collection[int]) -> set[int]:
    """One request for each."""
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


class IssueReader:
    def __init__(self, github: Github, repository: str) -> None:
        self._github = github
        self._repository = repository
        self.incomplete = False

    def listing(self, today: date) -> Listing:
        found = {issue.number: issue for issue in self.search("is:open")}
        found |= {issue.number: issue for issue in self.search(f"is:closed closed:>={today - RECENT}")}
        issues = [issue for issue in found.values() if issue.pull_request is None and is_disabling(issue.title)]
        readings = [(issue, issue.read()) for issue in issues]
        writers = self.writers({issue.author for issue, read in readings if read.entries and not issue.vouched_for})
        listing = Listing(has_issues=True)
        strangers = []
        for issue, read in readings:
            if issue.vouched_for or issue.author in writers:
                listing += read if issue.state == "open" else Listing(closed=read.entries)
            elif issue.state == "open" and read.entries:
                strangers.append(f"#{issue.number}")
            elif issue.state == "open":  # nobody checked its author, and a note about a title quotes nothing
                listing += Listing(notes=() if "MULTIPLE" in issue.title else read.notes)
        return Listing(notes=tuple(self._notes(strangers))) + listing

    def _notes(self, strangers: list[str]) -> Iterator[str]:
        if self.incomplete:
            yield "GitHub's search timed out, so some DISABLED issues may be missing and their tests may run."
        if strangers:
            more = f" and {len(strangers) - 5} more" if strangers[5:] else ""
            yield (
                f"Ignored DISABLED issues whose authors lack write access: {', '.join(strangers[:5])}{more}. "
                f"Label one `{LABEL}` to make it count."
            )

    def search(self, state: str) -> Iterator[Found]:
        """Oldest first, so that a search that reaches GitHub's limit can go on from its last result."""
        since, page = "", 1
        while True:
            query = f"repo:{self._repository} is:issue {state} in:title DISABLED" + (since and f" created:>={since}")
            reply = self.get("/search/issues", q=query, sort="created", order="asc", per_page=_PAGE, page=page)
            results = msgspec.convert(reply, _Results)
            self.incomplete |= results.incomplete_results
            yield from results.items
            if not results.items or page * _PAGE >= results.total_count:
                return
            page += 1
            if page > _SEARCH_PAGES:
                if since == results.items[-1].created_at:
                    self.incomplete = True
                    return
                since, page = results.items[-1].created_at, 1

    def writers(self, authors: set[str]) -> set[str]:
        """Many authors are looked up in the list of collaborators, for as long as that is the cheaper way."""
        unsure = authors - {""}
        writers: set[str] = set()
        page = 1
        while len(unsure) > max(_FEW_AUTHORS, page) and (listed := self._collaborators(page)) is not None:
            writers |= {user.login for user in listed if user.permissions and user.permissions.push}
            if len(listed) < _PAGE:
                return writers
            unsure -= {user.login for user in listed}
            page += 1
        return writers | set(filter(self._can_write, unsure))

    def _collaborators(self, page: int) -> list[_Collaborator] | None:
        """None if the token may not list them."""
        path = f"/repos/{self._repository}/collaborators"
        try:
            reply = self.get(path, per_page=_PAGE, page=page)
        except GithubException as error:
            if error.status in (403, 404) and not isinstance(error, RateLimitExceededException):
                return None
            raise
        return msgspec.convert(reply, list[_Collaborator])

    def _can_write(self, login: str) -> bool:
        try:
            return self._github.get_repo(self._repository).get_collaborator_permission(login) in ("admin", "write")
        except GithubException as error:
            if error.status == 404:  # an app, or an account that is gone
                return False
            raise

    def get(self, path: str, **parameters: str | int) -> object:
        # PyGithub's objects hide `incomplete_results`, and fetch an issue again to see that it is no pull request.
        return self._github.requester.requestJsonAndCheck("GET", path, parameters=parameters)[1]
