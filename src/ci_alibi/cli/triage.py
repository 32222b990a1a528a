"""`alibi triage`."""

from __future__ import annotations

import argparse

from ci_alibi.cli import jobs
from ci_alibi.cli.run import RERUN_HELP
from ci_alibi.job.from_report import triage
from ci_alibi.job.job import Job
from ci_alibi.reports.junit import read_reports
from ci_alibi.system.errors import AlibiError

_START_UP_S = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REPORT... [options] [-- CMD]"
    parser.epilog = "CMD is the command that wrote the reports. Without it nothing is rerun."
    parser.add_argument("reports", nargs="*", metavar="REPORT", help="JUnit XML: a file, a folder or a glob")
    jobs.add_investigation_options(parser)
    parser.add_argument("--junit", action="append", default=[], metavar="GLOB", help="the same as a REPORT")
    parser.add_argument("--rerun", metavar="TEMPLATE", help=RERUN_HELP)
    parser.add_argument("--exit-status", type=int, metavar="N", help="the status with which CMD ended")


def execute(args: argparse.Namespace) -> int:
    if not (args.reports or args.junit):
        raise AlibiError("No report was given. Name one, as in: alibi triage report.xml -- pytest tests")
    if args.rerun and not args.command:
        raise AlibiError("--rerun needs the command that wrote the reports too, after `--`: passing alone is no alibi.")
    template, patterns = None, [*args.reports, *args.junit]
    if args.rerun:
        from ci_alibi.job.from_template import parse_template, triage_by_template

        template = parse_template(args.rerun)

    def work(job: Job) -> None:
        report = read_reports(patterns)
        if job.lists.policy.empty and not job.config.command:
            report = report.without_passes()  # Here, so that their memory is free for the findings.
        job.scheduler.count_first_run(report.seconds)
        if template:
            written = min(file.stat().st_mtime for file in report.files)
            since = min(report.started or written, written - report.seconds) - _START_UP_S
            triage_by_template(job, report, args.exit_status, template, patterns, since)
        else:
            triage(job, report, args.exit_status)

    return jobs.run_job(jobs.Options.of(args), work)
