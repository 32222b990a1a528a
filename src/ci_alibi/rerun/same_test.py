"""Finds a test of the head among another tree's."""

from __future__ import annotations

from ci_alibi.rerun.launcher import Launcher
from ci_alibi.trees.base import NoBase


def base_lacks(launcher: Launcher, test: str) -> bool:
    """Whether the base's source shows, without a run, that the test is new."""
    change, (file, word), home = launcher.workspace.change(), launcher.runner.source(test), launcher.config.home
    if isinstance(change, NoBase) or not file.is_relative_to(home):
        return False
    name = file.relative_to(home).as_posix()
    if name not in change:
        return name in launcher.workspace.inventory.untracked
    head, base = change[name].head, change[name].base
    return base is None or bool(head and word.encode() in head.read_bytes() and word.encode() not in base.read_bytes())
