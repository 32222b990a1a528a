"""Ends the process, with a stack dump, when a test has taken too long."""

from __future__ import annotations

import faulthandler
import os
from time import monotonic

_running: tuple[float, int] | None = None
"""When it ends, and the file for the dump."""


def start(seconds: float, file: int) -> None:
    global _running
    _running = monotonic() + seconds, file
    _resume()


def stop() -> None:
    _pause()
    _forget()


def _resume() -> None:
    if _running:
        faulthandler.dump_traceback_later(max(_running[0] - monotonic(), 0.001), file=_running[1], exit=True)


def _pause() -> None:
    if _running:
        faulthandler.cancel_dump_traceback_later()


def _forget() -> None:
    global _running
    _running = None


# A fork lacks the timer's thread, and would wait for it for ever when pytest or the interpreter's exit cancels it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_forget)
