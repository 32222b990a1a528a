"""Keeps apart the tests of two suites in one job that use the same id."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ci_alibi.model.result import Finding

Key = tuple[str, str]
"""A suite's folder, and a test's name in it."""


def with_folders(findings: Mapping[Key, Finding], tests: Iterable[Key]) -> dict[Key, Finding]:
    """A name that several suites have begins with its folder."""
    known = {*tests, *findings} if findings else set()
    folders = {folder for folder, _ in known}
    return {
        (folder, test): replace(finding, test=folder + test)
        if any((other, test) in known for other in folders - {folder})
        else finding
        for (folder, test), finding in findings.items()
    }
