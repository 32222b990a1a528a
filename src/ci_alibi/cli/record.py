"""`alibi record`."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import msgspec

from ci_alibi.cli.report import _find
from ci_alibi.errors import AlibiError
from ci_alibi.experiment.git import GitError, Login, Repository, top_level
from ci_alibi.experiment.scratch import scratch_folder
from ci_alibi.github.context import Context
from ci_alibi.github.redact import redact
from ci_alibi.history.append import append
from ci_alibi.history.branch import NAME, Branch
from ci_alibi.history.intake import Watched, admit
from ci_alibi.render.terminal import inert
from ci_alibi.render.text import count
from ci_alibi.resultfile import read_result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"They go to the {NAME} branch of origin. The checkout is not touched."
    parser.add_argument("results", nargs="+", metavar="RESULT", help="a file that --json wrote, a folder or a glob")


def execute(args: argparse.Namespace) -> int:
    context = Context.from_env(os.environ)
    refuse_pull_request(context)
    results = {str(path): _read(path) for path in _find([*args.results, *args.command])}
    _refuse_local_changes(results)
    with open_branch(context) as branch:
        record(branch, results, context)
    return 0


def refuse_pull_request(context: Context) -> None:
    if context.pull_number or (context.event_name or "").startswith(("pull_request", "merge_group")):
        raise AlibiError("A pull request reads trunk history and never writes it. Run this on the default branch.")


def _refuse_local_changes(results: Mapping[str, Watched]) -> None:
    """On a laptop, a failure that an uncommitted edit caused would later excuse the pull request that makes it."""
    root = checkout()
    with scratch_folder() as scratch, suppress(GitError, OSError):
        repository = Repository(root, scratch)
        local = [path for path, result in results.items() if not result.github and result.commit == repository.head]
        for name in repository.differences("HEAD") if local else ():
            if not (root / name).exists() or (root / name).lstat().st_mtime < max(map(os.path.getmtime, local)):
                raise AlibiError(f"{name} had uncommitted changes when the tests ran. Record a clean checkout's run.")


def checkout() -> Path:
    if top := top_level(Path.cwd()):
        return top
    raise AlibiError(f"{Path.cwd()} is not in a git repository. Run this in a checkout of the project.")


@contextmanager
def open_branch(context: Context) -> Iterator[Branch]:
    login = Login(context.server_url, context.token) if context.token else None
    with scratch_folder() as scratch:
        try:
            branch = Branch(Repository(checkout(), scratch, login), scratch)
        except GitError as error:
            raise AlibiError(f"Cannot reach the {NAME} branch: {error}. Add one with `git remote add`.") from None
        yield branch


def record(branch: Branch, results: Mapping[str, Watched], context: Context) -> None:
    now = int(time.time())
    masked = {source: cast(Watched, redact(result, context.secrets)) for source, result in results.items()}
    runs = admit(branch, masked, context.default_branch, now)
    receipt = append(branch, runs, now)
    for warning in receipt.warnings:
        print(f"alibi: {inert(warning)}", file=sys.stderr)
    again = len(runs) - receipt.added
    print(f"Recorded {count(receipt.added, 'run')} on {NAME}." + (f" Already there: {again}." if again else ""))


def _read(path: Path) -> Watched:
    read_result(path)
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Watched)
    except msgspec.DecodeError as error:
        raise AlibiError(f"{path} is not a result file: {error}. Pass one that `alibi maintain` wrote.") from None
