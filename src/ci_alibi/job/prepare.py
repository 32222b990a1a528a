"""What comes before the first run: `setup`, and a note of the tree that is tested."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ci_alibi.job.job import Job
from ci_alibi.model.result import Origin, Problem
from ci_alibi.model.run import BASE, HEAD
from ci_alibi.system import masking
from ci_alibi.system.scratch import scratch_folder, subfolder
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.setup import run_setup
from ci_alibi.trees.snapshot import take_snapshot

if TYPE_CHECKING:
    from ci_alibi.trees.setup import SetupRun

_LOG_END = 3000


def prepare(job: Job) -> Job | None:
    """The job with the environment that `setup` made. None if that failed, which is then written as a problem."""
    config, setups = job.config, job.config.setups
    if script := config.setup:
        if "RUNNER_TEMP" not in config.env:
            temp = config.closing.enter_context(scratch_folder())
            config = replace(config, env={**config.env, "RUNNER_TEMP": str(temp)})
        setups.env, setups.snapshot = config.env, take_snapshot(config.base.repository, config.scratch)
        config.closing.callback(setups.stop_services)
        folder, patience = subfolder(config.scratch, "setup"), job.scheduler.patience
        setups.head = run = run_setup(script, Path.cwd(), config.env, folder, limit=patience, shown=True)
        setups.runs.append((HEAD, run))
        if run.status != 0:
            job.writer.add_problems(_failed(job, run))
            return None
        for name in {"GITHUB_ENV", "GITHUB_PATH"} & config.env.keys():  # For the job's later steps.
            with open(config.env[name], "ab") as file:
                file.writelines(line + b"\n" for line in (folder / name).read_bytes().splitlines())
        config = replace(config, env=run.applied_to(config.env))
    return replace(job, config=replace(config, snapshot=take_snapshot(config.base.repository, config.scratch)))


def _failed(job: Job, run: SetupRun) -> Problem:
    from ci_alibi.trees import builds, sources

    config, remedy = job.config, ""
    origin: Origin = "unknown"
    how = run.ending
    if run.status is None:
        how = f"hung: it printed nothing and did no work for {job.scheduler.patience:.0f} s"
        remedy = "Start a service in the background, with `&`. If `setup` has to wait that long, raise `budget`."
    try:
        with job.scheduler.spending():
            base = sources.read_sources(config, BASE, sources.before_setup(config))
            job.writer.set_base(base.commit)
            builds.built(config, base, None, job.scheduler.deadline)
        there = "The base's succeeds, so this change or a passing outage is the cause."
    except builds.SetupFailed as failure:
        last = failure.run.last_line
        if failure.run.status is None and run.status is not None:
            there = "The base's did not end within the budget."
        elif (failure.run.status, last) == (run.status, run.last_line):
            origin = "preexisting"
            there = "The base's does the same, so the fault is not this change's."
        else:
            there = f"The base's {failure.run.ending} too. {last}".strip()
    except NoBase as why:
        there = f"It was not tried on the base. {why}"
    message = f"No test ran, as `setup` {how}. {there}"
    return Problem(message=message, remedy=remedy, origin=origin, excerpt=masking.last(run.log, _LOG_END))
