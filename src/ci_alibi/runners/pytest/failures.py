"""Turns what the probe, a fault handler or a JUnit report says of an error into a Failure."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from ci_alibi.model.evidence import Failure
from ci_alibi.reports.case import CaseFailure
from ci_alibi.verdict.rest_of_run import status_in_words
from ci_alibi.verdict.signature import Noise

_ERROR_LINE = re.compile(r"^E(?: +(.*))?$", re.MULTILINE)
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_WRAPPED = re.compile(r'failed on (setup|teardown) with "(.*?)"?', re.DOTALL)
_CUT_SHORT = re.compile(r"(\.\.\.)?\n\[[^\n]*; full report in element text\]$")
_REPORTED_AT = re.compile(r"^(\S[^\n:]*\.py):(\d+): ", re.MULTILINE)
_RUNNER_FILE = re.compile(r"[\\/](_pytest|pluggy|execnet|xdist|alibi_probe)[\\/]|^<")
_STRAY = re.compile(
    r"Pytest(UnraisableException|UnhandledThreadException)Warning|multiple (unraisable|thread) exception warnings"
)
_IN_BODY = re.compile(r"0x[0-9a-f]{6,}|(?<=\w):\d+(?=[:)\n]|$)|, line \d+|pytest-\d+|popen-gw\d+")
MOST_MESSAGE = 4000


@dataclass(frozen=True)
class Translator:
    noise: Noise
    locate: Callable[[str], str | None]
    """A file's path from the top of the repository, if it lies there."""
    tidy: Callable[[str], str]
    """Makes text fit to show: no secrets, and no paths of this run."""

    def from_probe(self, event: Mapping[str, Any]) -> Failure:
        message = _telling(event["message"])
        stack: list[Any] = [(own, *rest) for file, *rest in event.get("stack", ()) if (own := self.locate(file))]
        behind = [] if event["phase"] == "collect" else event.get("behind", [])
        lines = [f"{file}:{line} in {function}\n    {source}".rstrip() for file, line, function, source in stack]
        return replace(
            self._plain(event["phase"], message, [*lines, message, *(f"Behind it: {text}" for text in behind[:3])]),
            exception=event.get("exception"),
            place=tuple(map(self.noise.gist, event["place"])) if "place" in event else None,
            behind=tuple(sorted(map(self.noise.gist, behind)) + list(map(self.noise.gist, event.get("unseen", ())))),
            file=stack[-1][0] if stack else None,
            line=stack[-1][1] if stack else None,
        )

    def from_crash(self, dump: str, status: int | None) -> Failure:
        """`dump` is faulthandler's, and is empty after `os._exit` or SIGKILL."""
        title = dump.lstrip().partition("\n")[0]
        if title.startswith("Timeout"):
            message, thread = "The test hung, and was stopped at the time limit.", dump.rpartition("Thread 0x")[2]
        elif title:
            message, thread = f"The process crashed. {title}", dump.rpartition("Current thread")[2].split("\n\n")[0]
        else:
            return self._vanished(status)
        frames = [frame for frame in _FRAME.findall(thread) if not _RUNNER_FILE.search(frame[0])]
        own = [(self.locate(file), int(line)) for file, line, _ in frames if self.locate(file)]
        shown = [f"{self.locate(file) or file}:{line} in {function}" for file, line, function in reversed(frames[:6])]
        return replace(
            self._plain("crash", message, [*shown, message]),
            place=tuple(f"{PurePath(file).name}:{function}" for file, _, function in frames[:1]),
            file=own[0][0] if own else None,
            line=own[0][1] if own else None,
        )

    def _vanished(self, status: int | None) -> Failure:
        lead = "The process ended inside the test"
        if status is None:
            return replace(self._plain("crash", f"{lead}.", [f"{lead}."]), gist=lead, partial=True)
        hint = " It probably ran out of memory." if status in (-9, 137) else ""
        message = f"{lead}, with {status_in_words(status)}.{hint}"
        return self._plain("crash", message, [message])

    def from_report(self, reported: CaseFailure, cwd: Path) -> Failure:
        phase, text = "call", reported.message
        text, cut = _CUT_SHORT.subn("", text)
        if wrapped := _WRAPPED.fullmatch(text):
            phase, text = wrapped[1], wrapped[2]
        elif text == "collection failure":
            phase = "collect"
        elif reported.tag == "error":
            phase = "setup"
        if "crashed while running" in text:
            return self._vanished(None)
        if phase == "collect" or (cut and reported.text.startswith(text[:200])):
            text, cut = reported.text, 0  # The message is, or stands for, the whole traceback.
        message = _telling(text)
        body = _IN_BODY.sub("", self.tidy(reported.text)).strip()
        failure = self._plain(phase, message, [message], body)
        if cut:  # The last word may be half a path or half an address.
            failure = replace(failure, gist=failure.gist.rpartition(" ")[0], partial=True)
        for file, line in reversed(_REPORTED_AT.findall(reported.text)):
            if located := self.locate(os.path.join(cwd, file)):
                return replace(failure, file=located, line=int(line))
        return failure

    def _plain(self, phase: str, message: str, excerpt: Sequence[str], body: str | None = None) -> Failure:
        return Failure(
            phase="stray" if is_stray(message) else phase,
            message=self.tidy(message)[:MOST_MESSAGE],
            gist=self.noise.gist(message),
            body=body,
            excerpt=self.tidy("\n".join(excerpt))[:MOST_MESSAGE],
        )


def is_stray(message: str) -> bool:
    return bool(_STRAY.search(message[:200]))


def is_summary(message: str) -> bool:
    """pytest fails a test for its subtests with a count, which says nothing that they do not."""
    return bool(re.fullmatch(r"contains \d+ failed subtests?", message))


def _telling(text: str) -> str:
    """Where pytest has no message it gives a whole traceback, in which it marks the lines of the error with E."""
    text = _COLOUR.sub("", text)
    return "\n".join(_ERROR_LINE.findall(text)) or text.strip()
