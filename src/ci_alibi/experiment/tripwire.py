"""Notices any process, in any language, that opens certain files. Only Linux offers this."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


class Tripped:
    def __init__(self) -> None:
        self.armed = False
        self.names: list[str] = []


@contextmanager
def tripwire(files: Mapping[Path, str]) -> Iterator[Tripped]:
    """After the block, the result lists the names of the files that were opened in it."""
    tripped = Tripped()
    if sys.platform != "linux" or not files:
        yield tripped
        return
    from inotify_simple import INotify, flags

    try:
        notifier = INotify()
    except OSError:  # The system's limit on watchers is reached.
        yield tripped
        return
    with notifier:
        try:
            names = {notifier.add_watch(file, flags.OPEN | flags.ONESHOT): name for file, name in files.items()}
        except OSError:
            names = {}
        tripped.armed = bool(names)
        yield tripped
        tripped.names = [names[event.wd] for event in notifier.read(timeout=0) if event.wd in names]
