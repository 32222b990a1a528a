"""Notices any process, in any language, that opens certain files. Only Linux offers this."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


class Opened:
    def __init__(self) -> None:
        self.armed = False
        self.names: list[str] = []


@contextmanager
def watch_opens(files: Mapping[Path, str]) -> Iterator[Opened]:
    """After the block, the result lists the names of the files that were opened in it."""
    opened = Opened()
    if sys.platform != "linux" or not files:
        yield opened
        return
    from inotify_simple import INotify, flags

    try:
        notifier = INotify()
    except OSError:  # The system's limit on watchers is reached.
        yield opened
        return
    with notifier:
        try:
            names = {notifier.add_watch(file, flags.OPEN | flags.ONESHOT): name for file, name in files.items()}
        except OSError:
            names = {}
        opened.armed = bool(names)
        yield opened
        opened.names = [names[event.wd] for event in notifier.read(timeout=0) if event.wd in names]
