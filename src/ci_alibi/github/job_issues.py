"""Issues titled `UNSTABLE workflow / job` or `DISABLED workflow / job`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ci_alibi.disabled.claims import claims_in_body
from ci_alibi.disabled.references import Home
from ci_alibi.github.client import connect, translate_faults
from ci_alibi.github.issues import LABEL, UNLABELLED, Found, IssueReader, ignored_notes
from ci_alibi.github.rest import Rest
from ci_alibi.model.result import Result
from ci_alibi.render.digest import blocks

_LABELS = {"DISABLED": LABEL, "UNSTABLE": "unstable"}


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
        claims=tuple(
            replace(one, status="holds" if one.status == "holds" else "unproven", blocking=False)
            for one in result.claims
        ),
        notes=(*result.notes, *(f"Issue {issue} declares this job unstable. {trouble}" for trouble in troubles)),
    )


def fetch_job_issues(rest: Rest, pull_body: str | None, note: Callable[[str], None] = lambda _: None) -> list[JobIssue]:
    """Those that someone with write access stands behind, and that the pull request does not claim to fix.

    `note` is told of those whose label does not count.
    """
    home = Home(rest.context.repository, rest.context.server_url)
    claimed = {issue.number for issue in claims_in_body(pull_body or "") if home.owns(issue)}
    reader = IssueReader(connect(rest.context), str(rest.context.repository))
    counted: list[JobIssue] = []
    with translate_faults("fetch the UNSTABLE and DISABLED job issues", permission="issues: read"):
        for verb, label in _LABELS.items():
            found = [issue for issue, _ in _about_jobs(reader.search("is:open", verb), verb)]
            found = [issue for issue in found if issue.number not in claimed]
            doubts = reader.doubts(found, label)
            if reader.fault:
                raise reader.fault
            counted += [named for issue, named in _about_jobs(found, verb) if issue.number not in doubts]
            for text in ignored_notes(
                {number: why for number, why in doubts.items() if why != UNLABELLED}, verb, label
            ):
                note(text)
    return counted


def _about_jobs(issues: Iterable[Found], verb: str) -> Iterator[tuple[Found, JobIssue]]:
    for issue in issues:
        title = re.fullmatch(rf"\s*{verb}[\s:]+`?(.+?)`?\s*", issue.title)
        if title and (verb == "UNSTABLE" or " / " in title[1]):
            yield issue, JobIssue(issue.number, verb, title[1])


def covering(issues: Sequence[JobIssue], name: str) -> JobIssue | None:
    return next((issue for issue in issues if issue.covers(name)), None)
