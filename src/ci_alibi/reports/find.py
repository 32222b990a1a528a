"""Turns files, folders and globs into a list of files."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from ci_alibi.system.errors import AlibiError

HOW_TO_WRITE = "Have the test runner write JUnit XML there (for pytest, add --junitxml=FILE)."


def find_files(patterns: Sequence[str]) -> dict[Path, bool]:
    """Each file once, and whether it was named outright, in which case it has to be a report."""
    first_spelling: dict[str, Path] = {}
    named: dict[Path, bool] = {}
    for pattern in patterns:
        outright = os.path.exists(pattern) and not os.path.isdir(pattern)
        paths = [Path(pattern)] if outright else _expand(pattern)
        if not paths:
            raise AlibiError(f"No report matches '{pattern}'. {HOW_TO_WRITE}")
        for path in paths:
            known = first_spelling.setdefault(os.path.realpath(path), path)
            named[known] = named.get(known, False) or outright
    return named


def _expand(pattern: str) -> list[Path]:
    matches = [pattern] if os.path.isdir(pattern) else glob.glob(pattern, recursive=True, include_hidden=True)
    files: list[Path] = []
    for match in map(Path, sorted(matches)):
        if match.is_dir():
            files += sorted(path for path in match.rglob("*.[xX][mM][lL]") if not path.is_dir())
        else:
            files.append(match)
    return files
