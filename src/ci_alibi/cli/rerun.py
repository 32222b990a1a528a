"""`alibi rerun`."""

from __future__ import annotations

import argparse

from ci_alibi.cli import jobs
from ci_alibi.job.on_request import rerun
from ci_alibi.system.errors import AlibiError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TEST... [options] -- CMD"
    parser.epilog = "Exit status 1 if any run failed."
    parser.add_argument("tests", nargs="+", metavar="TEST", help="a node id, a class or a file")
    parser.add_argument("--times", type=int, default=10, metavar="N", help="runs of each test (default: 10)")
    parser.add_argument(
        "--in-order", type=jobs.count, default=0, metavar="N", help="also run the suite up to them N times"
    )
    jobs.add_common_options(parser)


def execute(args: argparse.Namespace) -> int:
    if args.times < 1:
        raise AlibiError(f"--times {args.times} would run nothing. Give 1 or more.")
    jobs.need_command(args, "rerun TEST --times 20")
    return jobs.run_job(
        jobs.Options.of(args), lambda job: rerun(job, args.tests, args.times, args.in_order), lists=False
    )
