"""Logs the files that a rerun reads, in any language, as the probe does for Python. `trees` judges them."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from ci_alibi.runners.driven import DrivenRunner
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.node_modules import installed_copies

_NOT_PRODUCTS = {".git", "node_modules", "__pycache__"}


@contextmanager
def watching(runner: DrivenRunner, paths: CheckoutPaths, program: str) -> Iterator[None]:
    """Where the system cannot tell what was read, every file of the copy counts as read."""
    orders = json.loads(Path(os.environ["ALIBI_WATCH"], "moves.json").read_bytes())
    outside = [folder for folder in runner.outside() if not folder.is_relative_to(paths.root)]
    copy = dict(_walk(paths, paths.root, *outside))
    uses: dict[tuple[str, str], None] = {}
    manifests = (file for files in copy.values() for file in files if _is_manifest(file, paths))
    for package in installed_copies(paths, manifests):  # To use such a copy is to read the user's sources.
        sources = (file for files in copy.values() for file in files if file.is_relative_to(package))
        uses |= {(str(paths.home / file.relative_to(paths.root)), "read"): None for file in sources}
    # Any process on the machine may read in these, and only the tracer can tell the run's own from the others.
    shared = (
        [] if orders["is_checked_by_trace"] else [*dict(_walk(paths, paths.home)), *_program_folders(runner, program)]
    )
    with _noting([*copy, *shared], uses) as missed:
        yield
    if missed.is_set():
        uses = {(str(file), "read"): None for files in copy.values() for file in files} | uses
    with Path(os.environ["ALIBI_WATCH"], "seen").open("a", encoding="ascii") as log:
        log.writelines(json.dumps([how, path, _changed(path, paths)]) + "\n" for path, how in uses)


def _walk(paths: CheckoutPaths, *tops: Path) -> Iterator[tuple[str, list[Path]]]:
    for top in tops:
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name not in _NOT_PRODUCTS and Path(folder, name) not in paths.shared]
            yield folder, [Path(folder, name) for name in names]


def _is_manifest(file: Path, paths: CheckoutPaths) -> bool:
    """Not the top one: a project can depend on a release of itself."""
    return file.name == "package.json" and paths.root in file.parent.parents


def _program_folders(runner: DrivenRunner, program: str) -> list[str]:
    """An earlier step may have installed the project there. Those that hold the job's tools are left out."""
    path, cache = runner.env.get("PATH", ""), runner.env.get("RUNNER_TOOL_CACHE")
    found = Path(shutil.which(program, path=path) or program)
    folders = {Path(each).resolve() for each in path.split(os.pathsep)} - {
        found.resolve().parent,
        found.parent.resolve(),
    }
    return [str(folder) for folder in folders if folder.is_dir() and not (cache and folder.is_relative_to(cache))]


def _changed(path: str, paths: CheckoutPaths) -> float:
    if Path(path).is_relative_to(paths.root):
        return 1.0  # It was there, and is not new: the copy holds nothing that the first run made.
    with suppress(OSError):
        status = os.stat(path)
        return max(status.st_mtime, status.st_ctime)
    return 0.0


@contextmanager
def _noting(folders: list[str], uses: dict[tuple[str, str], None]) -> Iterator[Event]:
    """The event is set if a use may have been missed."""
    missed, done = Event(), Event()
    if sys.platform != "linux":
        missed.set()
        yield missed
        return
    from inotify_simple import INotify, flags

    def read() -> None:
        last = False
        while not last:
            last = done.is_set()
            for event in notifier.read(timeout=0 if last else 10):
                if event.mask & flags.Q_OVERFLOW:
                    missed.set()
                elif event.name and not event.mask & flags.ISDIR:
                    how = "read" if event.mask & flags.CLOSE_NOWRITE else "write"
                    uses[os.path.join(watched[event.wd], event.name), how] = None

    reader = Thread(target=read, daemon=True)
    try:
        notifier = INotify()
        watched = {notifier.add_watch(folder, flags.CLOSE_NOWRITE | flags.CLOSE_WRITE): folder for folder in folders}
        reader.start()
    except OSError:  # The system's limit on watchers is reached.
        missed.set()
    yield missed
    done.set()
    if reader.is_alive():
        reader.join()
