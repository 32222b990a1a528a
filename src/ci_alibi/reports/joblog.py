"""Finds the telling lines in the log of a failed job, and a signature by which to compare two failures."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, pairwise

from ci_alibi.model.commit import Diagnosis
from ci_alibi.reports.logpatterns import Pattern

_MOST_LINES = 10
_WIDTH = 500
_DECORATION = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-9;]*[A-Za-z]|\r", re.MULTILINE)
_NEXT_STEP = re.compile(r"^(?:##\[group\]Run |Post job cleanup\.|Cleaning up orphan processes)", re.MULTILINE)
_ERROR = "##[error]"
_EXIT = re.compile(r"Process completed with exit code (?!137)|The operation was canceled")
# Lines that a user's pattern may match, and that still say nothing.
_SAYS_NOTHING = re.compile(
    r"(?i)exit(ed with)? (code|status)|^\W*((the|build|tests?|job|command|an?|error|failed|failure|fatal)\W*)+$"
    r"|^g?make(\[\d+\])?: \*\*\*|^ninja: build stopped"
)
_PROGRESS = re.compile(r"\[ *\d+(%|/\d+)\] |\s*(Compiling|Checking|Downloading) ")
_NOISE = re.compile(
    r"0x[0-9a-fA-F]{6,}|==\d+==|(?<=\w):\d+(:\d+)?\b|\(\d+,\d+\)|\bline \d+|^\s*\d+:\d+|\b\d+(\.\d+)? ?m?s\b"
    r"|(?<=/tmp/)[\w.-]+(?=/)|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|checked \d+ source files?"
)


def diagnose(log: str, patterns: Sequence[Pattern], *, whole: bool = True) -> Diagnosis:
    """Classify a failure by its log. Without the `whole` log, errors may be missing, so there is no signature."""
    steps = _failed_steps(_DECORATION.sub("", log))
    ranked = [[(_rank(line, patterns), line) for line in step if not _EXIT.match(line)] for step in steps]
    matches = [[(rank, line) for rank, line in step if rank < len(patterns)] for step in ranked]
    found = [match for step in matches for match in step]
    if not found:
        return Diagnosis(lines=tuple(line[:_WIDTH] for line in steps[-1][-_MOST_LINES:]))
    best = min(rank for rank, _ in found)
    lead = patterns[best]
    # Ruff and rustc say where on a line of its own.
    shown = [
        line
        for (before, _), (rank, line) in pairwise([(-1, ""), *found])
        if rank == best or (before == best and line.lstrip().startswith("--> "))
    ]
    if lead.generic and not lead.kind:
        shown = steps[-1][-_MOST_LINES:]
    telling = all(
        any(not (patterns[rank].generic or _SAYS_NOTHING.search(line)) for rank, line in step) for step in matches
    )
    signature = Counter(_NOISE.sub("", line) for _, line in found)
    for step in ranked:
        # After the first error, a line that no pattern knows may be another.
        later = dropwhile(lambda pair: pair[0] == len(patterns) or patterns[pair[0]].generic, step)
        unknown = (line for rank, line in later if rank == len(patterns) and not _PROGRESS.match(line))
        signature.update({re.sub(r"[\d\s]+", "", _NOISE.sub("", line)) for line in unknown})
    return Diagnosis(
        kind=lead.kind,
        infrastructure=lead.infrastructure,
        lines=tuple(dict.fromkeys(line[:_WIDTH] for line in shown))[:_MOST_LINES],
        signature=signature if whole and telling and not lead.generic else Counter(),
    )


def _failed_steps(log: str) -> list[list[str]]:
    """The output of each step that ended in an error, without the echo of its script. Failing that, all of the log."""
    before, *steps = _NEXT_STEP.split(log)
    outputs = [before, *(step.split("##[endgroup]", 1)[-1] for step in steps)]
    failed = [output for output in outputs if _ERROR in output] or ["\n".join(outputs)]
    return [
        [line for line in output.replace(_ERROR, "").split("\n") if line.strip() and not line.startswith("##[")]
        for output in failed
    ]


def _rank(line: str, patterns: Sequence[Pattern]) -> int:
    start = line[:_WIDTH]
    return next((rank for rank, pattern in enumerate(patterns) if pattern.regex.search(start)), len(patterns))
