"""What CTest's JUnit report leaves out: the order of the tests, the attempts that it retried, and exit codes."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ci_alibi.reports.xmlstream import clean_chunks, growing_tree
from ci_alibi.runners.tools.results import Error, plain

_ATTEMPT = re.compile(
    r"^(\d+)/\d+ Test: ([^\n]*)\n.*?^Output:\n-+\n(.*?)<end of output>\nTest time = [^\n]*\n-+\nTest (Pass|Fail)",
    re.MULTILINE | re.DOTALL,
)
_ENDING = re.compile(r"^[\d/ ]*\w+ +#(\d+): .*\.([^.\n]*)\*\*\*(?:Exception: ([A-Za-z]*)|(\w+))", re.MULTILINE)
_TIME = re.compile(r" \(\d+ ms(?: total)?\)")


def failure(output: str, how: str, exit_code: str | None = None) -> Error:
    """An exit code that is not known differs from none."""
    status, label = exit_code and f"exit status {exit_code}", "" if how == "Failed" else how
    return Error(_TIME.sub("", plain(output)).strip(), exception=status, label=label, remark=status or "")


class Records:
    """The files that CTest writes in a build folder from now on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "Testing"
        self._before = self._stamps()

    def _stamps(self) -> dict[Path, int]:
        return {file: file.stat().st_ctime_ns for file in self._folder.glob("*/*")}

    def _written(self, name: str) -> list[Path]:
        stamps = self._stamps().items()
        return [file for file, stamp in stamps if re.fullmatch(name, file.name) and self._before.get(file) != stamp]

    @cached_property
    def _attempts(self) -> dict[tuple[str, str], list[str | None]]:
        """By number and name, the output of each attempt, or None if it passed."""
        attempts = defaultdict(list)
        for log in self._written(r"Last(Test|DynamicAnalysis)(_.*)?\.log"):
            for number, name, output, result in _ATTEMPT.findall(log.read_text(encoding="utf-8", errors="replace")):
                attempts[number, name].append(output if result == "Fail" else None)
        return attempts

    def places(self) -> dict[str, int]:
        """By name, how many tests had ended before it."""
        return {name: place for place, (_, name) in enumerate(self._attempts)}

    def retried(self, console: str) -> dict[str, list[tuple[str, str]]]:
        """By name, the output of each first attempt that was retried, and how it ended, in the summary's words."""
        endings: dict[str, str] = {}
        for number, signal, fault, word in _ENDING.findall(console):
            endings.setdefault(number, signal.strip() or fault.upper() or word)
        found = defaultdict(list)
        for (number, name), (first, *later) in self._attempts.items():
            if later and first is not None:
                found[name].append((first, endings.get(number, "")))
        return found

    def exit_codes(self) -> dict[str, str]:
        """By name, those of the failed tests' last attempts. Only a dashboard run writes them."""
        codes = defaultdict(list)
        for file in self._written(r"Test\.xml"):
            *_, (root, _) = growing_tree(clean_chunks(file))
            for test in root.iterfind("Testing/Test[@Status='failed']"):
                if test.findtext("Results/*[@name='Exit Code']/Value") == "Failed":  # No signal, and no time limit.
                    codes[test.findtext("Name", "")].append(test.findtext("Results/*[@name='Exit Value']/Value", ""))
        return {name: ", ".join(sorted(set(own))) for name, own in codes.items()}
