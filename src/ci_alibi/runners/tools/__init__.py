"""The test runners besides pytest, one module each. A module is imported only once its runner may be at hand."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ci_alibi.runners.tools.tool import Tool

# Each program, and the runners that it can be. Any other program that is given by its path may be a GoogleTest binary.
PROGRAMS = {"go": ["gotest"], "ctest": ["ctest"], "node": ["nodetest", "jest", "vitest"]}


def load(name: str) -> type[Tool]:
    tool: type[Tool] = import_module(f"{__name__}.{name}").TOOL
    return tool


def program_name(path: str) -> str:
    return re.sub(r"\.exe$", "", PurePath(path).name, flags=re.IGNORECASE)


def recognise(argv: Sequence[str]) -> str | None:
    """The runner that this command line starts, if it is one that runs tests to their end."""
    return next((name for name in PROGRAMS.get(program_name(argv[0]), ["gtest"]) if load(name).recognises(argv)), None)
