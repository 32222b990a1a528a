"""Issues titled `UNSTABLE workflow / job` or `DISABLED workflow / job`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from github import UnknownObjectException
from msgspec import Struct

from ci_alibi.disabled.claims import claims_in_body
from ci_alibi.disabled.references import Home
from ci_alibi.github.client import translate_faults
from ci_alibi.github.rest import Rest
from ci_alibi.model.result import Result
from ci_alibi.render.digest import blocks

_BOT = "github-actions[bot]"
_LABELS = {"UNSTABLE": "unstable", "DISABLED": "skipped"}


@dataclass(frozen=True)
class JobIssue:
    number: int
    verb: str
    subject: str

    @property
    def reference(self) -> str:
        return f"#{self.number}"

    @property
    def reason(self) -> str:
        return f"An issue declares this job {self.verb.lower()}."

    def covers(self, name: str) -> bool:
        """`CI / test` covers `CI / test (linux)` and `CI / test / build`, and `test (gpu)` covers `test (gpu, 2)`."""
        starts = (f"{self.subject} / ", f"{self.subject} (", f"{self.subject.removesuffix(')')}, ")
        return name == self.subject or (" / " in self.subject and name.startswith(starts))

    def covers_leg(self, workflow: str, leg: str) -> bool:
        """A leg does not know the name of the job that called its workflow. `linux` covers `linux-py3.12`."""
        parts = self.subject.removeprefix(f"{workflow} / ").split(" / ")
        named = re.fullmatch(rf"{re.escape(parts[-1])}(-py[^-]+(-dev)?)?(-\d+of\d+)?", leg)
        return self.subject.startswith(f"{workflow} / ") and len(parts) > 1 and bool(named)


def excuse(result: Result, issue: str) -> Result:
    """The result of an unstable job: all that it found is still told, and none of it blocks."""
    if not blocks(result):
        return result
    reason = "An issue declares its job unstable, so it does not block."
    troubles = [problem.message for problem in result.problems] + ["It did not finish."] * (not result.complete)
    return replace(
        result,
        blocking=False,
        complete=True,
        unstable=issue,
        findings=tuple(
            replace(one, blocking=False, alibi="unstable", issue=issue, reason=f"{one.reason} {reason}".strip())
            if one.blocking
            else one
            for one in result.findings
        ),
        problems=(),
        claims=tuple(replace(one, status="unproven") if one.status == "fails" else one for one in result.claims),
        notes=(*result.notes, *(f"Issue {issue} declares this job unstable. {trouble}" for trouble in troubles)),
    )


class _User(Struct):
    login: str


class _Label(Struct):
    name: str = ""


class _Issue(Struct):
    number: int
    title: str
    user: _User | None = None
    labels: list[_Label] = []


class _Permission(Struct):
    permission: str


def fetch_job_issues(rest: Rest, pull_body: str | None) -> list[JobIssue]:
    """Those that someone with write access stands behind, and that the pull request does not claim to fix."""
    home = Home(rest.context.repository, rest.context.server_url)
    claimed = {issue.number for issue in claims_in_body(pull_body or "") if home.owns(issue)}

    @cache
    def can_write(login: str) -> bool:
        try:
            return rest.get(f"collaborators/{login}/permission", _Permission).permission in ("admin", "write")
        except UnknownObjectException:
            return False

    def counts(issue: _Issue, verb: str) -> bool:
        # GitHub drops the labels of an author who may not set them.
        labelled = any(label.name.lower() == _LABELS[verb] for label in issue.labels)
        return labelled or bool(issue.user and (issue.user.login == _BOT or can_write(issue.user.login)))

    with translate_faults("fetch the UNSTABLE and DISABLED job issues", permission="issues: read"):
        return [
            named
            for verb in reversed(_LABELS)
            for issue, named in _search(rest, verb)
            if issue.number not in claimed and counts(issue, verb)
        ]


def _search(rest: Rest, verb: str) -> Iterator[tuple[_Issue, JobIssue]]:
    query = f"repo:{rest.context.repository} is:issue is:open in:title {verb}"
    for issue in rest.each("/search/issues", "items", _Issue, 10, q=query, sort="created", order="asc"):
        title = re.fullmatch(rf"\s*{verb}[\s:]+`?(.+?)`?\s*", issue.title)
        if title and (verb == "UNSTABLE" or " / " in title[1]):
            yield issue, JobIssue(issue.number, verb, title[1])


def covering(issues: Sequence[JobIssue], name: str) -> JobIssue | None:
    return next((issue for issue in issues if issue.covers(name)), None)
