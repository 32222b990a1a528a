"""Alibi's end of the line to the probe, which runs inside the project's interpreter."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Event = Mapping[str, Any]
HOME = Path(__file__).resolve().parent.parent / "probe"

_PLAN: dict[str, object] = {
    "questions": [],
    "before_conftests": False,
    "before_import": False,
    "rerun": False,
    "select": None,
    "files": None,
    "without": [],
    "without_files": [],
    "expected": [],
    "skip": {},
    "collect_only": False,
    "seeds": {},
    "test_timeout": None,
    "alias": None,
    "preload": [],
    "hold": False,
    "leaks": False,
}


def on_path(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, [str(HOME), env.get("PYTHONPATH")]))}


def inject(env: Mapping[str, str], folder: Path, hash_seed: str | None, **plan: object) -> dict[str, str]:
    """An environment in which the test runner records itself in `folder`. A hash seed of the user's own is kept."""
    ours = hash_seed if env.get("PYTHONHASHSEED", "") == "" else None
    _write(folder / "plan.json", {**_PLAN, **plan, "hash_seed": ours or "", "alibi_pid": os.getpid()})
    return {**on_path(env), "ALIBI_PROBE": str(folder), **({"PYTHONHASHSEED": ours} if ours else {})}


@dataclass(frozen=True)
class Question:
    """A probe that waits: at the `start` of its run, for the tests to `skip`, or at its `exit`."""

    process: Path
    """The path, less its suffix, of that process's files."""
    topic: str

    def answer(self, **reply: object) -> None:
        _write(Path(f"{self.process}.{self.topic}.reply"), reply)


def questions(folder: Path) -> Iterator[Question]:
    """Those asked since the last call."""
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".ask")):
        process, topic, _ = name.split(".")
        (folder / name).unlink()
        yield Question(folder / process, topic)


def events(process: Path) -> list[Event]:
    lines = process.with_suffix(".events").read_text(encoding="ascii").split("\n")
    return list(json.loads(f"[{','.join(lines[:-1])}]"))  # The last line is empty, or was cut short by a kill.


def processes(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path.with_suffix("") for path in folder.glob("*.events"))


def _write(path: Path, content: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(content, default=str), encoding="utf-8")
    draft.replace(path)
