"""Issues titled `UNSTABLE workflow / job` or `DISABLED workflow / job`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from ci_alibi.disabled.claims import claims_in_body
from ci_alibi.disabled.references import Home
from ci_alibi.github.client import connect, translate_faults
from ci_alibi.github.issues import LABEL, UNLABELLED, Found, IssueReader, ignored_notes
from ci_alibi.github.rest import Rest
from ci_alibi.model.commit import JobIssue

_LABELS = {"DISABLED": LABEL, "UNSTABLE": "unstable"}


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
