"""How a pytest process was started."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from pathlib import Path

from ci_alibi.runners import probe


@dataclass(frozen=True, kw_only=True)
class Invocation:
    process: Path
    parent: str | None
    """For an xdist worker, the name of its controller's process."""
    pid: int
    since: float
    python: str
    flags: list[str]
    args: list[str]
    cwd: str
    rootdir: str
    """Empty if the process left before pytest's import."""
    env: dict[str, str]
    path: list[str]
    front: list[str]
    hash_seed: str | None
    is_main: bool


def read_invocation(process: Path) -> Invocation | None:
    """None if the process has not finished writing its first event."""
    with process.with_suffix(".events").open("rb") as file:
        first = file.readline()
    if not first.endswith(b"\n"):
        return None
    event = {**json.loads(first), "process": process}
    return Invocation(**{field.name: event[field.name] for field in fields(Invocation)})


def invocations(folder: Path) -> list[Invocation]:
    return [found for found in map(read_invocation, probe.processes(folder)) if found]
