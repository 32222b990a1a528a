"""Judges a first run that happened without Alibi, from its JUnit reports."""

from __future__ import annotations

import filecmp
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_alibi.job.context import Job
from ci_alibi.job.live import run_again
from ci_alibi.job.on_paper import judge_on_paper, suspects
from ci_alibi.job.pipeline import Inquiry
from ci_alibi.job.placing import placed
from ci_alibi.job.supervisor import NO_PROBE, Session, supervise
from ci_alibi.model.recording import Ending, Recording
from ci_alibi.reports.case import Case
from ci_alibi.reports.junit import Report, collector_paused
from ci_alibi.rerun.launcher import Lab
from ci_alibi.runners.interface import CheckoutPaths, RunPlan
from ci_alibi.runners.pytest.junit import as_recorded
from ci_alibi.runners.pytest.runner import Pytest
from ci_alibi.system import masking
from ci_alibi.system.scratch import subfolder
from ci_alibi.verdict import rest_of_run

_BETWEEN_TESTS_S = 0.005
_FIRST_SIGNAL_STATUS = 129


def take_stock(job: Job, report: Report) -> None:
    ledger = job.ledger
    ledger.counts = report.counts
    if report.passed_over:
        ledger.notes.append(
            f"These files are not JUnit reports and were passed over: {', '.join(report.passed_over[:10])}."
        )


def triage(job: Job, report: Report, status: int | None) -> None:
    ledger = job.ledger
    take_stock(job, report)
    if not job.venue.command or not (report.counts.failed or report.counts.flaky or job.examines_green_runs):
        remedy = (
            "Give Alibi the test command (`command`, or `-- CMD`), so that it can rerun the test here and on the base."
        )
        # Without lists, only the failures matter, and there may be a million others.
        cases = [case for case in report.cases if case.outcome != "passed"] if job.policy.empty else report.cases
        with collector_paused():
            judge_on_paper(job, report, cases, "Nothing was rerun.", remedy)
        _account_on_paper(job, report, status)
        return
    ledger.suspect(suspects(job, report.cases).values())
    with preserved(report.files, job.venue.scratch):
        _Survey(job, report, status).perform()


def _account_on_paper(job: Job, report: Report, status: int | None) -> None:
    ledger = job.ledger
    if not report.counts.tests:
        ledger.problems.append(rest_of_run.NO_TESTS)
    elif status and not ledger.blocking and (status != 1 or not report.counts.failed):
        ledger.problems.append(rest_of_run.command_failed(status, excused=bool(report.counts.failed)))
    elif report.counts.failed and not ledger.blocking:
        ledger.notes.append(
            "With no command to rerun, Alibi cannot tell whether a failure kept other tests from running."
        )


class _Survey:
    """Starts the command again, and holds each test runner in it before it runs anything."""

    def __init__(self, job: Job, report: Report, status: int | None) -> None:
        self._job = job
        self._report = report
        self._status = status
        self._unplaced: Sequence[Case] = report.cases
        self._why_unplaced = f"Nothing was rerun, as no test runner was seen in the command. {NO_PROBE}"

    def perform(self) -> None:
        job, wrapped, seen = self._job, False, False
        with supervise(job.venue, quiet=True, first=False, questions=["start"]) as command:
            for question, session in command.questions():
                startup = time.time() - session.runner.invocation.since
                if session.direct:
                    question.answer(status=0)
                seen, wrapped = True, wrapped or not session.direct
                with job.venue.budget.spending():
                    recording = self._settle(session, startup)
                if session.direct or not any(case.outcome in ("failed", "flaky") for case in self._unplaced):
                    break
                question.answer(status=1 if "failed" in recording.final.values() else 0)
            if not seen and command.sessions():
                said = masking.last(command.last_words(), 200)
                self._why_unplaced = f"Nothing was rerun, as the test runner could not start: {said}"
        job.ledger.pending.clear()
        judge_on_paper(job, self._report, self._unplaced, self._why_unplaced, "")
        if not seen or not self._report.counts.failed:
            _account_on_paper(job, self._report, self._status)
        elif wrapped:
            run_again(job, "its steps after the tests have yet to pass")

    def _settle(self, session: Session, startup: float) -> Recording:
        job, runner = self._job, session.runner
        lab = Lab(job.venue, runner, self._since(startup), session.wrapper)
        if isinstance(runner, Pytest):
            recording = self._place_by_node_id(lab, runner)
        else:
            recording, self._unplaced, self._why_unplaced = placed(lab, self._unplaced)
        if recording.attempts:
            self._complete(recording, session)
            Inquiry(job, lab).settle(recording, None, rest_comes_later=not session.direct)
        return recording

    def _place_by_node_id(self, lab: Lab, runner: Pytest) -> Recording:
        collection = lab.observe("head", RunPlan(collect_only=True))
        self._why_unplaced = "The command does not collect a test of this name, so it was not rerun."
        if collection.recording.collected is None:
            self._why_unplaced = f"Nothing was rerun, as the tests could not be collected. {collection.trouble}"
        site = CheckoutPaths(home=lab.venue.home, root=lab.venue.home)
        translator = runner.translator(site, site.noise(runner.env))
        recording, self._unplaced = as_recorded(
            self._unplaced, collection.recording, runner.junit_prefix, translator, runner.cwd
        )
        return recording

    def _since(self, startup: float) -> float:
        """When the first run began. The report's clock starts after conftest.py is loaded, which took `startup` now."""
        report = self._report
        if report.hostname not in (None, socket.gethostname()):
            return time.time() - startup  # It ran elsewhere, and left nothing here.
        written = min(file.stat().st_mtime for file in report.files)
        started = report.started if report.started and report.started <= written else written - report.seconds
        if started == report.started and started.is_integer():  # Rounded down, it can precede the end of the build.
            started = min(max(started, written - report.seconds - _BETWEEN_TESTS_S * len(report.cases)), started + 1)
        return started - 0.8 * startup

    def _complete(self, recording: Recording, session: Session) -> None:
        """Add what a report does not hold."""
        report, status = self._report, self._status
        recording.seconds = dict.fromkeys(recording.attempts, report.seconds / max(len(report.cases), 1))
        recording.gates = [*recording.gates, *["the coverage gate"] * recording.coverage_gate]
        if status is None:
            recording.gates.append("the test runner's exit, as no exit status was given")
        if not status:
            explained = True
        elif session.direct:
            stopped_early = bool(recording.unloaded or recording.unrun)
            explained = bool(report.counts.failed) and (status == 1 or (status == 2 and stopped_early))
        else:
            explained = 0 < status < _FIRST_SIGNAL_STATUS
        recording.ending = Ending(status=status or 0, explained=explained)


@contextmanager
def preserved(reports: Sequence[Path], scratch: Path) -> Iterator[None]:
    """The probe keeps pytest off the reports, but another step of the command may remove or rewrite them."""
    folder = subfolder(scratch, "reports")
    copies = {report: Path(shutil.copy2(report, folder / str(number))) for number, report in enumerate(reports)}
    try:
        yield
    finally:
        for report, copy in copies.items():
            if not (report.is_file() and filecmp.cmp(report, copy)):
                report.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, report)
