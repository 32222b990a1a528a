"""Lists the tests of a command without running them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci_alibi.cli.jobs import Options, open_job
from ci_alibi.github.context import Context
from ci_alibi.job.on_request import collected


@dataclass(frozen=True)
class Collected:
    tests: list[str]
    python: str | None
    env: Mapping[str, str]
    prefix: str


def collect_tests(command: Sequence[str]) -> Collected:
    with (
        open_job(Options(command=command), Context.from_env(os.environ), lists=False) as job,
        collected(job) as (launcher, collection),
    ):
        tests = [*(collection.collected or ()), *collection.attempts]
        return Collected(
            tests, launcher.runner.python, launcher.runner.env, job.lists.prefix(launcher.runner.names_from)
        )
