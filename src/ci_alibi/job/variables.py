"""Notices that a reported run had variables which the reruns lack. Their passes then show nothing."""

from __future__ import annotations

from ci_alibi.rerun.launcher import Launcher
from ci_alibi.trees.inherited import reader
from ci_alibi.trees.job_definition import read_job, words


def missing_variable(launcher: Launcher) -> str | None:
    """One that the job's step which ran the tests sets for itself."""
    config = launcher.config
    job = read_job(reader(launcher.workspace.inventory.tracked), config.env)
    names = job.variables_of(words(" ".join(config.command))) if job else set()
    lacking = {name for name in names - launcher.runner.env.keys() if not name.startswith(("GITHUB_", "GH_", "ALIBI_"))}
    return min(lacking, default=None)
