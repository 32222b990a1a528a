"""Finds a server that a rerun reached and that does not belong to its tree."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import psutil

from ci_alibi.system.services import listeners, listeners_in
from ci_alibi.trees.uses import Use

_OF_THE_MACHINE = re.compile(
    r"/(nscd|systemd|dbus|sss|avahi-daemon|\.X11-unix)/|nvidia|/bus$|^/dev/log$| (0|53|65535)$"
)


def addresses(uses: Sequence[Use], env: Mapping[str, str]) -> list[str]:
    """Where the run connected to, less the machine's own services and the job's proxy."""
    proxies = " ".join(value for name, value in env.items() if name.lower() in ("http_proxy", "https_proxy"))
    reached = dict.fromkeys(use.path for use in uses if use.how == "connect" and not _OF_THE_MACHINE.search(use.path))
    return [address for address in reached if not re.search(rf":{re.escape(address.rpartition(' ')[2])}\b", proxies)]


def shared_server(reached: Sequence[str], own: Collection[int]) -> str | None:
    """The run's own processes have ended, so whoever still listens is another's.

    A process that started Alibi is older than the change, and is no step of the job.
    """
    allowed = {*own, *_ancestors()}
    for address in reached:
        if (found := listeners(address)) and found.isdisjoint(allowed):
            return address if address.startswith(("/", "@")) else address.replace(" ", ":")
    return None


def serves_the_change(home: Path) -> bool:
    """For a run whose connections cannot be seen: whether some server runs in the user's checkout."""
    return bool(listeners_in(home) - _ancestors())


def _ancestors() -> set[int]:
    return {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
