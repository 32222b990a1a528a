"""`alibi record`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import msgspec

from ci_alibi.cli.report import find_results
from ci_alibi.cli.trunk import open_trunk, refuse_pull_request
from ci_alibi.github.context import Context
from ci_alibi.history.branch import NAME
from ci_alibi.history.intake import UpkeepResult
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.result_file import read_result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"They go to the {NAME} branch of origin. The checkout is not touched."
    parser.add_argument("results", nargs="+", metavar="RESULT", help="a file that --json wrote, a folder or a glob")


def execute(args: argparse.Namespace) -> int:
    context = Context.from_env(os.environ)
    refuse_pull_request(context)
    results = {str(path): read_for_history(path) for path in find_results([*args.results, *args.command])}
    with open_trunk(context) as trunk:
        if local := [path for path, one in results.items() if not one.github and one.commit == trunk.repository.head]:
            trunk.refuse_edits(before=max(map(os.path.getmtime, local)))
        trunk.record(results)
    return 0


def read_for_history(path: Path) -> UpkeepResult:
    read_result(path)
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=UpkeepResult)
    except msgspec.DecodeError as error:
        raise AlibiError(f"{path} is not a result file: {error}. Pass one that `alibi maintain` wrote.") from None
