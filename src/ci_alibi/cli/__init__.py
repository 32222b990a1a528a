"""The `alibi` command. Each subcommand is a module with `configure(parser)` and `execute(args) -> int`."""

from __future__ import annotations

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from ci_alibi.errors import AlibiError

# Only the chosen subcommand is imported, which keeps PyGithub out of a green run.
COMMANDS = {
    "run": "Run the tests, then investigate each failure.",
    "triage": "Investigate the failures in JUnit XML reports.",
    "report": "Merge the results of many jobs into one summary and one comment.",
    "disabled": "List what is disabled here, where each entry came from, and what is stale.",
    "rerun": "Run tests alone many times, disabled or not.",
    "bisect": "Name the earlier tests that decide a test's outcome.",
    "record": "Add the results of a trunk run to the history branch.",
    "history": "Show the flakiest tests, what they cost, and what is disabled.",
    "maintain": "Open, acknowledge, reopen and close DISABLED issues.",
    "init": "Write starter workflows for this project.",
    "demo": "Investigate a small generated pull request.",
}


def write_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def main(argv: Sequence[str] | None = None) -> int:
    write_utf8()
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    own, command = words[:split], words[split + 1 :]
    name = _overview().parse_args(own[:1]).subcommand
    gc.disable()  # Imports make no garbage, and looking for it there and at exit is a tenth of a green run's cost.
    module = import_module(f"ci_alibi.cli.{name}")
    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser(prog=f"alibi {name}", description=COMMANDS[name], allow_abbrev=False)
    module.configure(parser)
    args = parser.parse_intermixed_args(own[1:], argparse.Namespace(command=command))
    try:
        return int(module.execute(args))
    except AlibiError as error:
        from ci_alibi.render.text import inert

        print(f"alibi: {inert(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("alibi: interrupted.", file=sys.stderr)
        return 130


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("alibi", version("ci-alibi"))
        parser.exit()


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="alibi",
        description="Did my pull request break this?",
        epilog="Exit status: 0 nothing blocks, 1 something blocks, 2 Alibi could not do its job.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        choices.add_parser(name, help=purpose)
    return parser
