"""`alibi run`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.cli import jobs
from ci_alibi.errors import AlibiError
from ci_alibi.job.context import Job
from ci_alibi.job.live import run_command
from ci_alibi.job.supervisor import NO_PROBE
from ci_alibi.model.result import Problem
from ci_alibi.verdict.accounting import status_in_words

_SHELL_FOUND_NO_COMMAND = 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CMD"
    jobs.add_investigation_options(parser)
    parser.add_argument(
        "--junit", action="append", default=[], metavar="GLOB", help="CMD's reports, if Alibi cannot see into it"
    )


def execute(args: argparse.Namespace) -> int:
    jobs.need_command(args, "run")
    return jobs.conduct(args, lambda job: _run(job, args.junit))


def _run(job: Job, reports: Sequence[str]) -> None:
    started = time.time()
    status = run_command(job)
    if status is None:
        return
    if status == _SHELL_FOUND_NO_COMMAND:
        raise AlibiError("The shell did not find the test command (exit status 127). Install it in an earlier step.")
    if reports:
        _from_reports(job, reports, status, started)
    elif status:
        message = f"The command ended with {status_in_words(status)}, and no pytest run was seen in it."
        job.ledger.problems.append(Problem(message=message, remedy=f"See its output. {NO_PROBE}"))
    else:
        job.ledger.notes.append(f"The command succeeded, but no pytest run was seen in it. {NO_PROBE}")


def _from_reports(job: Job, patterns: Sequence[str], status: int, started: float) -> None:
    from ci_alibi.job.reported import triage
    from ci_alibi.reports.junit import read_reports

    report = read_reports(patterns)
    for file in report.files:
        if file.stat().st_mtime < started - 2:  # Some file systems round to two seconds.
            raise AlibiError(f"{file} is older than this run. Remove old reports first, or narrow --junit.")
    job.venue = replace(job.venue, command=())
    triage(job, report, status)
