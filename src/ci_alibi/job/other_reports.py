"""Counts the reports of a runner that Alibi does not see, in a command in which it has seen another."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ci_alibi.job.from_report import settle_without_reruns
from ci_alibi.job.job import Job
from ci_alibi.model.evidence import NotRerun
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Counts
from ci_alibi.reports.case import Case
from ci_alibi.reports.find import find_files
from ci_alibi.reports.junit import Report, read_reports
from ci_alibi.runners.interface import CheckoutPaths, Runner
from ci_alibi.system.errors import AlibiError

_UNSEEN = NotRerun(
    "It is in the report of a test runner that Alibi does not see, so it was not rerun.",
    "Run that runner in a step of its own, with `junit` and `rerun` (`--junit` and `--rerun`).",
)


class OtherReports:
    """Made before the command runs, so that it knows which reports the command wrote."""

    def __init__(self, job: Job, patterns: Sequence[str]) -> None:
        self._job = job
        self._patterns = patterns
        self._before = self._stamps()

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        files: dict[Path, bool] = {}
        for pattern in self._patterns:
            with suppress(AlibiError):  # A failure keeps the later steps from writing theirs.
                files |= find_files([pattern])
        return {file: (file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files if file.exists()}

    def judge(self, seen: Sequence[tuple[Runner, Recording]]) -> None:
        job = self._job
        fresh = [str(file) for file, stamp in self._stamps().items() if self._before.get(file) != stamp]
        try:
            report = read_reports(fresh, among_others=True)
        except AlibiError as error:
            if not str(error).startswith("Found no JUnit report"):
                raise
            if not job.writer.blocking:
                job.writer.add_notes(f"The command wrote no JUnit report to {', '.join(self._patterns)}.")
            return
        cases = _others(report, seen, CheckoutPaths.in_place(job.config.home))
        tally = Counter(case.outcome for case in cases)
        job.writer.count_reported(
            Counts(tests=len(cases), failed=tally["failed"], flaky=tally["flaky"], skipped=tally["skipped"])
        )
        settle_without_reruns(job, report, cases, _UNSEEN)


def _others(report: Report, seen: Sequence[tuple[Runner, Recording]], paths: CheckoutPaths) -> list[Case]:
    """The cases that no run which Alibi saw accounts for."""
    by_source: dict[int, list[Case]] = defaultdict(list)
    for case in report.cases:
        by_source[case.source].append(case)
    by_file = {os.path.realpath(report.files[source]): cases for source, cases in by_source.items()}
    for runner, recording in seen:
        own = recording.details.get("report")
        if runner.has_exact_reports and not own:
            continue
        # pytest writes one report, which a later step may move. Another runner's reporter may write any number.
        for file in [own] if own in by_file else list(by_file):
            before = len(by_file[file])
            by_file[file] = _unknown(runner, recording, by_file[file], paths)
            if own and len(by_file[file]) < before:
                break
    return [case for cases in by_file.values() for case in cases]


def _unknown(runner: Runner, recording: Recording, cases: Sequence[Case], paths: CheckoutPaths) -> list[Case]:
    """A failure under the name of a test that did not fail in this run is another run's."""

    def failing(some: Sequence[Case]) -> set[str]:
        return set(runner.match(some, recording, paths)[0].failures)

    unknown = list(runner.match(cases, recording, paths)[1])
    left, here = set(map(id, unknown)), recording.failures.keys()
    failed = [case for case in cases if case.outcome in ("failed", "flaky") and id(case) not in left]
    return unknown if failing(failed) <= here else unknown + [case for case in failed if failing([case]) - here]
