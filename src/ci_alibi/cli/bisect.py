"""`alibi bisect`."""

from __future__ import annotations

import argparse
import os

from ci_alibi.cli import jobs
from ci_alibi.github.context import Context
from ci_alibi.job.on_request import bisect
from ci_alibi.render.text import inert


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TEST [options] -- CMD"
    parser.epilog = "Exit status 1 if the test does not pass in CMD's order."
    parser.add_argument("test", metavar="TEST", help="a node id")
    jobs.add_common_options(parser)


def execute(args: argparse.Namespace) -> int:
    jobs.need_command(args, "bisect TEST")
    with jobs.open_job(jobs.Options.of(args), Context.from_env(os.environ), lists=False) as job:
        bisect(job, args.test)
        (finding,) = job.writer.save(complete=True).findings
    error = [f"  | {line}" for line in finding.excerpt.splitlines()[:20]]
    ending = [f"Depends on: {test}" for test in finding.culprits]
    if error:
        ending.append(f"Reproduce: {finding.reproduce}")
    print(inert("\n".join(filter(None, [finding.test, *error, finding.reason, finding.remedy, *ending]))))
    return int(finding.blocking)
