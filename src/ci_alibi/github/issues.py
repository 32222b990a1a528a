"""Fetches DISABLED issues by search, so that the number of other issues costs nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta

import msgspec
from github import Github, GithubException, RateLimitExceededException

from ci_alibi.disabled.entry import Listing
from ci_alibi.disabled.issuetext import Issue, is_disabling, read_issue
from ci_alibi.github.client import GitHubUnavailable, connect, translate_faults, within_deadline
from ci_alibi.github.context import Context
from ci_alibi.github.labels import BOT, Label, fetch_changes
from ci_alibi.render.issue import how_to_count
from ci_alibi.render.text import some

LABEL = "skipped"
RECENT = timedelta(days=30)
_SECONDS = 30
_PAGE = 100
_SEARCH_PAGES = 10  # a search gives its first 1,000 results
_FEW_AUTHORS = 3
UNLABELLED = "its author has no write access"
_UNCHECKED = "its label could not be checked"


class User(msgspec.Struct):
    login: str


class _Rights(msgspec.Struct):
    push: bool = False


class _Collaborator(User):
    permissions: _Rights | None = None


class Found(msgspec.Struct):
    number: int
    node_id: str
    title: str
    html_url: str
    state: str
    created_at: str
    updated_at: str
    closed_at: str | None = None
    state_reason: str | None = None
    user: User | None = None
    body: str | None = None
    labels: list[Label] = []
    pull_request: object = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""

    def has_label(self, name: str) -> bool:
        return any(label.name.lower() == name for label in self.labels)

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


def ignored_notes(doubts: Mapping[int, str], verb: str, label: str) -> Iterator[str]:
    """One for each reason."""
    references = defaultdict(list)
    for number, doubt in doubts.items():
        references[doubt].append(f"#{number}")
    for doubt, listed in references.items():
        subject = f"each of the {verb} issues" if listed[1:] else f"the {verb} issue"
        remedy = "" if doubt == _UNCHECKED else f" {how_to_count(label, labelled=doubt != UNLABELLED)}"
        yield f"Ignored {subject} {some(listed, 5)}, because {doubt}.{remedy}"


class IssueReader:
    def __init__(self, github: Github, repository: str) -> None:
        self._github = github
        self._repository = repository
        self._can_write: dict[str, bool] = {"": False, BOT: False}
        self._all_listed = False
        self.incomplete = False
        self.fault: GitHubUnavailable | None = None
        """Why some labels went unchecked."""

    def listing(self, today: date) -> Listing:
        found = {issue.number: issue for issue in self.search("is:open")}
        found |= {issue.number: issue for issue in self.search(f"is:closed closed:>={today - RECENT}")}
        issues = [issue for issue in found.values() if issue.pull_request is None and is_disabling(issue.title)]
        # A note about a title quotes nothing, so it needs no trust. One about a list of tests does.
        doubts = self.doubts([one for one in issues if "MULTIPLE" in one.title or one.read().entries], LABEL)
        listing = Listing(has_issues=True)
        ignored = {}
        for issue in issues:
            read = issue.read()
            if issue.number not in doubts:
                listing += read if issue.state == "open" else Listing(closed=read.entries)
            elif issue.state == "open" and read.entries:
                ignored[issue.number] = doubts[issue.number]
        return Listing(notes=tuple(self._notes(ignored))) + listing

    def _notes(self, ignored: Mapping[int, str]) -> Iterator[str]:
        if self.incomplete:
            yield "GitHub's search timed out, so some DISABLED issues may be missing and their tests may run."
        if self.fault:
            yield str(self.fault)
        yield from ignored_notes(ignored, "DISABLED", LABEL)

    def doubts(self, issues: Sequence[Found], label: str) -> dict[int, str]:
        """The issues that do not count, each with the reason.

        One whose author has no write access counts by its label. Its text is replaced by the text that was checked.
        """
        writers = self.writers({issue.author for issue in issues}) | {BOT}
        others = [issue for issue in issues if issue.author not in writers]
        labelled = {issue.number: issue for issue in others if issue.has_label(label)}
        doubts = {issue.number: _UNCHECKED if issue.number in labelled else UNLABELLED for issue in others}
        try:
            changes = list(fetch_changes(self._github, [issue.node_id for issue in labelled.values()]))
        except GitHubUnavailable as fault:
            self.fault = fault
            return doubts
        writers = self.writers({login for one in changes for login in one.people(label)})
        for one in changes:
            labelled[one.number].title, labelled[one.number].body = one.title, one.body
            doubts[one.number] = one.doubt(label, writers)
        return {number: doubt for number, doubt in doubts.items() if doubt}

    def search(self, state: str, word: str = "DISABLED") -> Iterator[Found]:
        """Oldest first, so that a search that reaches GitHub's limit can go on from its last result."""
        since, page = "", 1
        while True:
            query = f"repo:{self._repository} is:issue {state} in:title {word}" + (since and f" created:>={since}")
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

    def writers(self, logins: set[str]) -> set[str]:
        """Many people are looked up in the list of collaborators, for as long as that is the cheaper way."""
        known = self._can_write
        page = 1
        while not self._all_listed and len(logins - known.keys()) > max(_FEW_AUTHORS, page):
            if (listed := self._collaborators(page)) is None:
                break
            known |= {user.login: bool(user.permissions and user.permissions.push) for user in listed}
            self._all_listed = len(listed) < _PAGE
            page += 1
        known |= {login: not self._all_listed and self._look_up(login) for login in logins - known.keys()}
        return {login for login in logins if known[login]}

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

    def _look_up(self, login: str) -> bool:
        try:
            return self._github.get_repo(self._repository).get_collaborator_permission(login) in ("admin", "write")
        except GithubException as error:
            if error.status == 404:  # an app, or an account that is gone
                return False
            raise

    def get(self, path: str, **parameters: str | int) -> object:
        # PyGithub's objects hide `incomplete_results`, and fetch an issue again to see that it is no pull request.
        return self._github.requester.requestJsonAndCheck("GET", path, parameters=parameters)[1]
