"""Judges reported failures that cannot be rerun. Only the lists, the report's retries and history can excuse them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_alibi.job.context import Job
from ci_alibi.job.listing import by_the_lists, name_prefix
from ci_alibi.job.precedents import recall
from ci_alibi.model.history import JobHistory
from ci_alibi.model.result import Finding
from ci_alibi.reports.case import Case, case_key
from ci_alibi.reports.junit import Report
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.pytest.failures import Translator
from ci_alibi.runners.pytest.junit import first_attempt
from ci_alibi.verdict import history
from ci_alibi.verdict.findings import unexamined

_PARAMETERS = re.compile(r"(?<=\w)[\[(/].*", re.DOTALL)


def suspects(job: Job, cases: Sequence[Case]) -> dict[str, Finding]:
    venue = job.venue
    site = CheckoutPaths(home=venue.home, root=venue.home)
    display = Display(site)
    translator = Translator(site.noise(venue.env), display.locate, display.tidy)
    found: dict[str, Finding] = {}
    cwd = Path.cwd()
    for case in [case for case in cases if case.outcome in ("failed", "flaky")]:
        finding = unexamined(case_key(case.classname, case.name), first_attempt(case, translator, cwd))
        if case.outcome == "failed":
            found[finding.test] = finding
        else:
            reason = (
                "It passed when the test runner retried it, on this very commit. It was not compared with the base."
            )
            found.setdefault(finding.test, replace(finding, blocking=False, kind="flaky", alibi="flaky", reason=reason))
    return found


def judge_on_paper(job: Job, report: Report, cases: Sequence[Case], reason: str, remedy: str) -> None:
    if not cases:
        return
    lists = job.policy.resolve_cases(cases, env=job.venue.env, prefix=name_prefix(job, Path.cwd()))
    job.take_note(lists)
    for test, entry in lists.claimed.items():
        job.unproven(test, entry, f"{reason} {remedy}".strip(), blocking=True)
    found = suspects(job, cases)
    past = recall(job, found) if found else JobHistory()
    retried = {case_key(case.classname, case.name): case.name for case in cases if case.outcome == "flaky"}
    names = {case.name for case in cases if case.outcome == "failed"} if past.tests else set()
    entries = (
        Counter(case_key(case.classname, case.name) for case in cases if case.name in names) if names else Counter()
    )
    for finding in found.values():
        if finding.blocking:
            finding = replace(finding, reason=reason, remedy=remedy)
        elif job.venue.base.gains_word(
            _PARAMETERS.sub("", retried[finding.test]), lambda file: _is_output(file, report)
        ):
            new = "It passed only when it was retried. It seems to be new, and a new test has to pass."
            finding = replace(finding, blocking=True, origin="introduced", alibi=None, reason=new)
        # History cannot tell namesakes apart, such as one test in two browsers.
        if (own := past.tests.get(finding.test)) and entries[finding.test] <= 1:
            finding = history.with_history(history.without_reruns(finding, own), own)
        job.ledger.decide(by_the_lists(lists, finding))


def _is_output(file: Path, report: Report) -> bool:
    """A report or a log, which names tests without defining them."""
    began = min(each.stat().st_mtime for each in report.files) - report.seconds
    return file.suffix in (".xml", ".log") or file.stat().st_mtime >= began
