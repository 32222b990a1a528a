"""Lists the tests of a command without running them."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci_alibi.cli.jobs import open_job
from ci_alibi.github.context import Context
from ci_alibi.job.collection import collected
from ci_alibi.job.listing import name_prefix


@dataclass(frozen=True)
class Collected:
    tests: list[str]
    python: str | None
    env: Mapping[str, str]
    prefix: str


def collect_tests(command: Sequence[str]) -> Collected:
    args = argparse.Namespace(command=command)
    with open_job(args, Context.from_env(os.environ), lists=False) as job, collected(job) as (lab, collection):
        tests = [*(collection.collected or ()), *collection.attempts]
        return Collected(tests, lab.runner.python, lab.runner.env, name_prefix(job, lab.runner.names_from))
