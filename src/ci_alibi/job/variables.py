"""Notices that a reported run had variables which the reruns lack. Their passes then show nothing."""

from __future__ import annotations

from ci_alibi.rerun.launcher import Launcher
from ci_alibi.trees.inherited import reader
from ci_alibi.trees.job_definition import variables_for, words


def missing_variable(launcher: Launcher) -> str | None:
    """One that the workflow sets for the step which ran the tests."""
    config = launcher.config
    names = variables_for(words(" ".join(config.command)), reader(launcher.workspace.inventory.tracked), config.env)
    lacking = {name for name in names - launcher.runner.env.keys() if not name.startswith(("GITHUB_", "GH_", "ALIBI_"))}
    return min(lacking, default=None)
