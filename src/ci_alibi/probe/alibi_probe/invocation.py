"""Tells Alibi how pytest was started, so that reruns can start it the same way, and how it ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping

import alibi_probe
from alibi_probe.channel import Channel, load
from alibi_probe.hiding import hidden

_MEANINGS = {
    2: "pytest was interrupted.",
    3: "pytest had an internal error.",
    4: "pytest could not start: see its message about the command line or conftest.py.",
    5: "pytest collected no tests.",
}


def announce(
    channel: Channel, env: Mapping[str, str], pythonpath: Iterable[str], rootdir: str, **fields: object
) -> None:
    """`pythonpath` is what pytest itself has put on sys.path."""
    from subprocess import _args_from_interpreter_flags  # type: ignore[attr-defined]

    front = list(sys.path)  # `python -m pytest` adds the working folder, `pytest` does not.
    for entry in [*alibi_probe.site_path, *pythonpath]:
        if entry in front:
            front.remove(entry)
    channel.emit(
        "session",
        runner="pytest",
        env=dict(env),
        since=alibi_probe.since,
        pid=os.getpid(),
        has_namesakes=False,
        import_path=sys.path,
        details={"python": sys.executable, "flags": _args_from_interpreter_flags(), "front": front, "rootdir": rootdir},
        **fields,
    )


def announce_exit(channel: Channel, status: int, **fields: object) -> None:
    meaning = _MEANINGS.get(status, "A plugin or conftest.py set it. See the end of pytest's output.")
    channel.emit("exit", status=status, stopping=[2], meaning=meaning, **fields)


def announce_early(folder: str) -> None:
    """Leave before pytest's import, if this process is the whole command and nothing can change its arguments."""
    plan = load(os.path.join(folder, "plan.json"))
    if not plan["before_import"] or os.getppid() != plan["alibi_pid"]:
        return
    bottom = sys._getframe()
    while bottom.f_back:
        bottom = bottom.f_back
    as_module = bottom.f_globals["__name__"] == "runpy" and bottom.f_locals.get("mod_name") == "pytest"
    if not (as_module or bottom.f_code.co_filename == os.path.join(os.path.dirname(sys.executable), "pytest")):
        return
    channel = Channel(folder)
    env = hidden(os.environ, plan)
    seed = None if "PYTHONHASHSEED" in env else os.environ.get("PYTHONHASHSEED")
    announce(channel, env, (), "", argv=sys.argv[1:], cwd=os.getcwd(), hash_seed=seed, main_pid=os.getpid())
    channel.ask("start")
    os._exit(0)
