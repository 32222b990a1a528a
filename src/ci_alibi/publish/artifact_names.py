"""The names under which results travel as artifacts.

Listing a run's artifacts costs one request for a hundred, and fetching costs one each. So a name says whose result it
is, and for a job with nothing to report it says all that the comment needs.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from ci_alibi.model.result import Counts, Origination, Result
from ci_alibi.publish.comment_state import checksum
from ci_alibi.render.digest import has_news
from ci_alibi.verdict.jobs import passed, unreported

_LONGEST = 180  # It names a file too, and a path on Windows ends at 260.
_RESULT = re.compile(
    r"alibi-result\.(?P<attempt>\d{1,4})\.(?P<stamp>[0-9a-f]{8})\.(?P<number>\d{1,19})\.(?P<key>[\w-]*)"
    r"\.(?:news|clear-(?P<tests>\d{1,9})-(?P<skipped>\d{1,9})(?:x(?P<xfailed>\d{1,9}))?"
    r"-(?P<disabled>\d{1,9})(?P<platforms>(?:-\w+)*))\.(?P<job>.*)",
    re.ASCII,
)
NO_COMMENT = "no-comment."
"""Goes before the name of a result that is to stay out of the comment."""
_BUNDLE = re.compile(r"alibi-verdict\.(\d{1,4})\.([0-9a-f]{8})", re.ASCII)


@dataclass(frozen=True)
class ResultName:
    """What the name of a result's artifact tells."""

    stamp: str
    result: Result
    """All of it if it is `complete`. Otherwise only whose it is."""

    @property
    def origin(self) -> Origination:
        return self.result.github or Origination()


def result_name(result: Result) -> str:
    run, counts = result.github or Origination(), result.counts
    start = f"alibi-result.{run.attempt}.{checksum(result)}.{run.check_run_id}.{run.job_id[:50]}"
    job = _quoted(result.job)
    platforms = [name for name in result.platforms if name.isascii() and name.isalnum()]
    skipped = f"{counts.skipped}x{counts.xfailed}" if counts.xfailed else counts.skipped
    clear = "-".join(map(str, ["clear", counts.tests, skipped, result.disabled, *platforms]))
    name = f"{start}.{clear}.{job}"
    return name if len(name) <= _LONGEST and not has_news(result) else f"{start}.news.{job}"[:_LONGEST]


def read_result_name(name: str) -> ResultName | None:
    if not (match := _RESULT.fullmatch(name)):
        return None
    job = unquote(match["job"])
    origin = Origination(attempt=int(match["attempt"]), job_id=match["key"], check_run_id=int(match["number"]))
    if match["tests"] is None:
        return ResultName(match["stamp"], unreported(job, origin))
    counts = Counts(tests=int(match["tests"]), skipped=int(match["skipped"]), xfailed=int(match["xfailed"] or 0))
    result = passed(job, origin, counts)
    platforms = tuple(match["platforms"].split("-")[1:])
    return ResultName(match["stamp"], replace(result, platforms=platforms, disabled=int(match["disabled"])))


def may_be_of(name: str, job: str, key: str) -> bool:
    """Whether a result's artifact may be that job's. A name that was cut short tells only how the job's begins."""
    if not (match := _RESULT.fullmatch(name)) or match["key"] != key[:50]:
        return False
    return _quoted(job) == match["job"] or (len(name) == _LONGEST and _quoted(job).startswith(match["job"]))


def _quoted(job: str) -> str:
    return quote(job, safe=" (),", errors="replace")


def bundle_name(results: Sequence[Result], attempt: int) -> str:
    """The artifact in which the verdict job of a matrix passes on the results of all its legs."""
    legs = "\n".join(sorted({result.job for result in results}))
    return f"alibi-verdict.{attempt}.{zlib.crc32(legs.encode(errors='replace')):08x}"


def read_bundle_name(name: str) -> tuple[int, str] | None:
    """The attempt, and a key that the bundles of one matrix share."""
    match = _BUNDLE.fullmatch(name)
    return (int(match[1]), match[2]) if match else None
