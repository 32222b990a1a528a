"""Runs the user's command and judges each test runner in it before the next step sees its exit status."""

from __future__ import annotations

import shlex

from ci_alibi.job.context import Job
from ci_alibi.job.listing import resolve
from ci_alibi.job.supervisor import Session, Supervised, supervise
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Problem
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.probe import Question
from ci_alibi.runners.pytest.events import collected_by
from ci_alibi.verdict import rest_of_run
from ci_alibi.verdict.findings import MORE_TIME


def run_command(job: Job) -> int | None:
    """Returns the command's exit status if no test runner was seen in it, so that it is still to be accounted for."""
    run = _Run(job, first=True)
    status = run.perform()
    if not run.settled:
        return status
    if run.died and not job.ledger.blocking:
        run_again(job, "the test runner crashed before the rest of the command")
    elif not job.ledger.counts.tests and not job.ledger.blocking:
        job.ledger.problems.append(rest_of_run.NO_TESTS)
    return None


def run_again(job: Job, because: str) -> None:
    """Run the whole command with the excused failures expected, to learn what its other steps make of them."""
    while not job.ledger.blocking:
        if job.venue.budget.left <= 0:
            message = f"Every failure has an alibi, but {because}, and the budget ended before it could run again."
            job.ledger.problems.append(Problem(message=message, remedy=MORE_TIME))
            return
        # The budget does not stop it: its later steps are the user's own, and may be half-way through a deployment.
        command = shlex.join(job.venue.command)
        job.venue.say(f"running `{command}` to its end with the excused failures expected, because {because}")
        run, known = _Run(job, first=False), len(job.excused.fatal)
        status = run.perform()
        if not run.died and (run.settled or not status):
            return
        if len(job.excused.fatal) == known:
            job.ledger.problems.append(rest_of_run.command_failed(status, excused=True))


class _Run:
    def __init__(self, job: Job, *, first: bool) -> None:
        self._job = job
        self._first = first
        self._tolerable: list[Problem] = []
        """What went wrong in a run without failures. The command may expect that, as it can exit status 5."""
        self._status_judged = False
        self.settled: set[Session] = set()
        self.died = False

    def perform(self) -> int:
        job, venue = self._job, self._job.venue
        plan = {
            "questions": ["exit"] if job.policy.empty else ["skip", "exit"],
            "test_timeout": venue.test_timeout,
            "rerun": not self._first,
            "expected": sorted(job.excused.expected),
            "without": sorted(job.excused.fatal),
            "without_files": sorted(job.excused.fatal_files),
        }
        with supervise(venue, quiet=False, first=self._first, **plan) as command:
            for question, session in command.questions():
                self._answer(question, session)
            status = command.status
            assert status is not None
            self._show_stacks(command)
            for session in command.sessions():
                if session not in self.settled:
                    self._settle(session, status if session.direct else None, exited=True)
                    self._status_judged |= session.direct
        if status and self.settled and not (job.ledger.blocking or self.died):
            otherwise = (
                [] if self._status_judged else [rest_of_run.command_failed(status, excused=bool(job.ledger.findings))]
            )
            job.ledger.problems += self._tolerable or otherwise
        return status

    def _answer(self, question: Question, session: Session) -> None:
        if question.topic == "skip":
            off = resolve(self._job, session.runner, collected_by(question.process)).off
            question.answer(skip={test: entry.skip_reason for test, entry in off.items()})
        elif session.direct:
            question.answer()  # Nothing waits for its status, so let it free its ports and memory first.
        else:
            recording = self._settle(session, None, exited=False)
            own = recording.ending.status if recording.ending else 1
            question.answer(status=(own or 1) if self._job.ledger.blocking else 0 if recording.failures else own)

    def _settle(self, session: Session, status: int | None, *, exited: bool) -> Recording:
        job, runner = self._job, session.runner
        self.settled.add(session)
        site = CheckoutPaths(home=job.venue.home, root=job.venue.home)
        recording = runner.first_run(status, site, site.noise(runner.env))
        if self._first:
            job.ledger.count(recording)
        failed = bool(recording.failures)
        if not failed and (problem := rest_of_run.unexplained(recording, status)):
            self._tolerable.append(problem)
            if recording.ending is None:  # No command expects a death, even one with exit status 0.
                job.ledger.problems.append(problem)
        elif failed or job.examines_green_runs or not job.policy.empty:
            died = failed and exited and not session.direct
            self.died |= died
            self._inquire(session, recording, status, rest_comes_later=died)
        return recording

    def _inquire(self, session: Session, recording: Recording, status: int | None, *, rest_comes_later: bool) -> None:
        # A green run with no lists never gets here, and need not import any of this.
        from ci_alibi.job.pipeline import Inquiry
        from ci_alibi.rerun.launcher import Lab

        venue, runner = self._job.venue, session.runner
        with venue.budget.spending():
            lab = Lab(venue, runner, runner.invocation.since, session.wrapper)
            Inquiry(self._job, lab).settle(recording, status, rest_comes_later=rest_comes_later)

    def _show_stacks(self, command: Supervised) -> None:
        """The probe takes over the fault handler, whose output would have been in the log."""
        for dump in sorted(command.folder.glob("*.stack")):
            if text := dump.read_text(encoding="utf-8", errors="replace").strip():
                self._job.venue.say(f"pytest died:\n{text}")
