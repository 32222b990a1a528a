"""`alibi record`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ci_alibi.cli.report import _find
from ci_alibi.cli.trunk import open_trunk, refuse_pull_request
from ci_alibi.errors import AlibiError
from ci_alibi.experiment.git import GitError, Repository
from ci_alibi.github.context import Context
from ci_alibi.history.branch import NAME
from ci_alibi.history.intake import Watched
from ci_alibi.resultfile import read_result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"They go to the {NAME} branch of origin. The checkout is not touched."
    parser.add_argument("results", nargs="+", metavar="RESULT", help="a file that --json wrote, a folder or a glob")


def execute(args: argparse.Namespace) -> int:
    context = Context.from_env(os.environ)
    refuse_pull_request(context)
    results = {str(path): _read(path) for path in _find([*args.results, *args.command])}
    with open_trunk(context) as trunk:
        _refuse_local_changes(trunk.repository, results)
        trunk.record(results)
    return 0


def _refuse_local_changes(repository: Repository, results: Mapping[str, Watched]) -> None:
    """On a laptop, a failure that an uncommitted edit caused would later excuse the pull request that makes it."""
    local = [path for path, result in results.items() if not result.github and result.commit == repository.head]
    with suppress(GitError, OSError):
        for name in repository.differences("HEAD") if local else ():
            path = repository.root / name
            if not path.exists() or path.lstat().st_mtime < max(map(os.path.getmtime, local)):
                raise AlibiError(f"{name} had uncommitted changes when the tests ran. Record a clean checkout's run.")


def _read(path: Path) -> Watched:
    read_result(path)
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Watched)
    except msgspec.DecodeError as error:
        raise AlibiError(f"{path} is not a result file: {error}. Pass one that `alibi maintain` wrote.") from None
