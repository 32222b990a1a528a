"""`alibi triage`."""

from __future__ import annotations

import argparse

from ci_alibi.cli import jobs
from ci_alibi.errors import AlibiError
from ci_alibi.job.context import Job
from ci_alibi.job.reported import triage
from ci_alibi.reports.junit import read_reports


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REPORT... [options] [-- CMD]"
    parser.epilog = "CMD is the command that wrote the reports. Without it nothing is rerun."
    parser.add_argument("reports", nargs="*", metavar="REPORT", help="JUnit XML: a file, a folder or a glob")
    jobs.add_investigation_options(parser)
    parser.add_argument("--junit", action="append", default=[], metavar="GLOB", help="the same as a REPORT")
    parser.add_argument("--exit-status", type=int, metavar="N", help="the status with which CMD ended")


def execute(args: argparse.Namespace) -> int:
    if not (args.reports or args.junit):
        raise AlibiError("No report was given. Name one, as in: alibi triage report.xml -- pytest tests")

    def work(job: Job) -> None:
        report = read_reports([*args.reports, *args.junit])
        job.venue.budget.count_first_run(report.seconds)
        triage(job, report, args.exit_status)

    return jobs.conduct(args, work)
