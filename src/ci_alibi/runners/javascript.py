"""What the runners on Node.js share. A test is `path/from/the/top.js::describe::title`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from ci_alibi.runners.child import plain
from ci_alibi.runners.driven import DrivenPlan, DrivenRunner, Error, rest_of, unit_of
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.node_modules import link_workspaces
from ci_alibi.runners.options import LONGEST_FILTER, any_of, literal

SCRIPTS = Path(__file__).with_name("js")
NODE_VALUES = "-r|--require|--import|--(experimental-)?loader|-C|--conditions|--env-file(-if-exists)?|--disable-warning"
START_UP_S = 10
"""What these runners may take to load a file, beside the time limit of its tests."""
EXIT_CODE = "Something besides the tests set the exit status, such as a reporter or a global teardown."
_FRAME = re.compile(r"^\s+at (?:.*? \()?(?:async )?(?:file://)?(.+?):(\d+):\d+\)?(?: \{)?$", re.MULTILINE)
_STACK_LINE = re.compile(
    r"^(?: +at .*(?::\d+:\d+\)?|<anonymous>\)?|\(index \d+\))| +>? *\d+ \|.*| +\| +\^+|Node\.js v.*)(?:\n|\Z|(?= \{$))",
    re.MULTILINE,
)


class JavaScript(DrivenRunner):
    replays_units = True

    def moved_in(self, paths: CheckoutPaths, plan: DrivenPlan) -> Self:
        link_workspaces(paths)
        argv = self.argv
        # The base's set-up may have installed another version of the runner.
        for folder in (folder for folder in paths.shared if folder.name == "node_modules"):
            copy = paths.root / folder.relative_to(paths.home)
            argv = [word.replace(f"{folder}{os.sep}", f"{copy}{os.sep}") for word in argv]
        return self.started_with(argv=argv)

    def files(self, plan: DrivenPlan) -> list[str]:
        """Those that this commit has."""
        return [str(file) for unit in plan.units if (file := self.root / unit).is_file()]

    def typed_files(self, tests: Sequence[str]) -> list[str]:
        return [f"./{self.near(self.root / unit)}" for unit in dict.fromkeys(map(unit_of, tests))]


def script_at(argv: Sequence[str], name: str) -> int | None:
    """Where in Node's command line the script is, if it is the command of the package `name`."""
    for at, word in enumerate(argv[1:], 1):
        if not word.startswith("-") and not re.fullmatch(NODE_VALUES, argv[at - 1]):
            path = Path(os.path.realpath(word)).as_posix()
            return at if re.search(rf"/node_modules/{name}(-cli)?/(bin/)?{name}(\.m?js)?$", path) else None
    return None


def version_of(script: Path) -> list[int]:
    """The first two numbers of the version of the package that holds this script."""
    manifest = next(file for folder in script.resolve().parents if (file := folder / "package.json").exists())
    return [int(number) for number in json.loads(manifest.read_bytes())["version"].split(".")[:2]]


def title_pattern(tests: Iterable[str], end: str = "$") -> str:
    """Jest and Vitest match the titles joined by a space or by ` > `. A title may itself hold `::`."""
    names = [rest_of(test) for test in tests]
    return any_of(f"^{'(?: | > |::)'.join(map(literal, name.split('::')))}{end}" for name in names if name)


def chosen_titles(plan: DrivenPlan) -> str | None:
    """None where the command line's own filter stays."""
    if plan.tests is None or plan.whole:
        return None
    pattern = title_pattern(plan.tests) or "(?!)"
    return pattern if len(pattern) <= LONGEST_FILTER else None


def error(text: str, phase: str = "call", exception: str | None = None, label: str = "") -> Error:
    """`text` is a message with its stack."""
    text = plain(text)
    frames = [(unquote(file), int(line)) for file, line in reversed(_FRAME.findall(text))]
    return Error(_STACK_LINE.sub("", text).strip(), phase, exception, frames, label)


def json_lines(path: Path) -> Iterator[dict[str, Any]]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    return map(json.loads, text.split("\n")[:-1])
