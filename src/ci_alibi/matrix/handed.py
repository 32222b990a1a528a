"""Sorts the JUnit artifacts of the caller's own jobs into those that passed and those that need a job."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ci_alibi.errors import AlibiError
from ci_alibi.matrix.legs import Leg
from ci_alibi.model.result import Counts
from ci_alibi.reports.junit import read_reports

STATUS_FILE = "exit-status"


def check_pattern(pattern: str) -> None:
    if not re.fullmatch(r"[\w .-]*\*[\w .-]*", pattern):
        raise AlibiError(f"`artifacts` is `{pattern[:80]}`. Give a name with one * for the leg's, such as junit-*.")


def unclaimed(legs: Sequence[Leg], pattern: str, downloads: Path) -> list[str]:
    """The artifacts that match the pattern and belong to no leg. Their failures would go unread."""
    expected = {pattern.replace("*", leg.name) for leg in legs}
    return sorted(path.name for path in downloads.glob(pattern) if path.is_dir() and path.name not in expected)


def inspect(leg: Leg, pattern: str, downloads: Path, *, alone: bool) -> Leg | Counts | str:
    """The leg as it must run, or its counts if it passed, or what is wrong."""
    leg = replace(leg, reports=pattern.replace("*", leg.name))
    folder = downloads / leg.reports
    if not folder.is_dir():
        # A pattern with one match is unpacked without its name. With several legs, each then has to fetch its own.
        entries = list(downloads.glob("*"))
        if not any(entry.is_file() or not entry.match(pattern) for entry in entries):
            return f"There is no artifact named `{leg.reports}`."
        if not alone:
            return leg
        folder = downloads
    try:
        counts = read_reports([str(folder)]).counts
    except AlibiError as error:
        return f"The artifact `{leg.reports}` cannot be used. {error}".replace(f"{downloads}", "…")
    stated = [file.read_bytes()[:20].decode("ascii", "replace").strip() for file in folder.rglob(STATUS_FILE)]
    if not all(re.fullmatch(r"-?\d+", status) for status in stated):
        return f"`{STATUS_FILE}` in the artifact `{leg.reports}` must hold only the test command's $?."
    status = next((status for status in stated if int(status)), "0" if stated else "")
    if counts.failed or counts.flaky or not counts.tests or int(status or 0):
        return replace(leg, exit_status=status)
    return counts
