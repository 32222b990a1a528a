"""The results that the comment was made from, kept hidden in its last line so that the next job can add to them."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from ci_alibi.model.result import Finding, Origination
from ci_alibi.render.digest import Job, Section, blocks, section_of
from ci_alibi.render.text import abridge, clip, printable

MOST_BYTES = 30_000
_MOST_UNPACKED = 16 * 2**20
_MARKER = re.compile(r"<!-- alibi:comment ?(\S*) -->")
_LISTS = ("problems", "claims", "list_changes", "notes")
_KEEP = (4096, 1024, 256, 64, 16, 4, 1, 0)
_IN_FULL = 12


@dataclass(frozen=True)
class Ledger:
    head_sha: str
    jobs: tuple[Job, ...] = ()
    awaited: tuple[str, ...] = ()
    """Jobs that blocked the previous commit and have not reported on this one."""

    def on(self, head_sha: str) -> Ledger:
        """This ledger if it is about that commit, and otherwise a new one."""
        if head_sha == self.head_sha:
            return self
        return Ledger(head_sha, awaited=tuple(sorted({job.result.job for job in self.jobs if blocks(job.result)})))

    def with_jobs(self, jobs: Sequence[Job]) -> Ledger:
        """Each of `jobs` takes the place of its own earlier reports, unless a later attempt is here already."""
        fresh = [job for job in jobs if not any(_is_later(old, job) for old in self.jobs)]
        kept = [old for old in self.jobs if not any(_is_later(job, old) or _is_same(job, old) for job in fresh)]
        merged = sorted([*kept, *fresh], key=lambda job: (job.result.job, _run(job).workflow, _run(job).runner))
        reported = {job.result.job for job in merged}
        return Ledger(self.head_sha, tuple(merged), tuple(name for name in self.awaited if name not in reported))


def _run(job: Job) -> Origination:
    return job.result.github or Origination()


def _is_later(job: Job, other: Job) -> bool:
    ours, theirs = _run(job), _run(other)
    namesakes = (job.result.job, ours.workflow, ours.job_id) == (other.result.job, theirs.workflow, theirs.job_id)
    return namesakes and (ours.run_id, ours.attempt) > (theirs.run_id, theirs.attempt)


def _is_same(job: Job, other: Job) -> bool:
    """Two legs that were given one name still differ in their runner."""
    return (job.result.job, _run(job)) == (other.result.job, _run(other))


def stamp(job: Job) -> Job:
    return replace(job, stamp=f"{zlib.crc32(_encode(job.result)):08x}")


def outline(ledger: Ledger) -> list[tuple[str, str]]:
    """Which reports a ledger holds, however much of their detail was cut to make room."""
    return sorted((job.result.job, job.stamp) for job in ledger.jobs)


def is_marked(body: str) -> bool:
    return _marker(body) is not None


def unpack(body: str) -> Ledger | None:
    """None if the line was damaged by an edit, or written by a version with another layout."""
    match = _marker(body)
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(match[1] if match else ""), _MOST_UNPACKED)
        return msgspec.json.decode(data, type=Ledger)
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        return None


def pack(ledger: Ledger) -> str:
    """The marker line, of at most MOST_BYTES. Details go first, then names; counts and verdicts stay."""
    for smaller in _ever_smaller(ledger):
        data = _encode(smaller)
        if len(data) <= _MOST_UNPACKED:
            line = f"<!-- alibi:comment {base64.b64encode(zlib.compress(data)).decode()} -->"
            if len(line) <= MOST_BYTES:
                return line
    return "<!-- alibi:comment -->"


def _encode(value: object) -> bytes:
    # msgspec's encoder refuses the lone surrogates that undecodable output leaves in a message.
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _marker(body: str) -> re.Match[str] | None:
    # Only the last line counts: a test's output, quoted above it, may hold a marker of its own.
    return _MARKER.fullmatch(body.rstrip().rpartition("\n")[2])


def _ever_smaller(ledger: Ledger) -> Iterator[Ledger]:
    for keep in _KEEP:
        ledger = replace(ledger, jobs=tuple(_trim(job, keep) for job in ledger.jobs))
        yield ledger
    jobs = sorted(ledger.jobs, key=lambda job: not blocks(job.result))
    while jobs := jobs[: len(jobs) * 3 // 4]:
        yield Ledger(ledger.head_sha, tuple(jobs))


def _trim(job: Job, keep: int) -> Job:
    result = job.result
    order = list(Section)
    findings = sorted(result.findings, key=lambda finding: order.index(section_of(finding)))
    omitted = Counter(job.omitted) + Counter(section_of(finding).value for finding in findings[keep:])
    omitted += Counter({name: len(getattr(result, name)[keep:]) for name in _LISTS})
    trimmed = replace(
        result,
        blocking=blocks(result),
        findings=tuple(_shorten(findings[:keep])),
        problems=tuple(replace(problem, excerpt=abridge(problem.excerpt)) for problem in result.problems[:keep]),
        claims=tuple(sorted(result.claims, key=lambda claim: claim.status != "fails")[:keep]),
        list_changes=result.list_changes[:keep],
        notes=result.notes[:keep],
    )
    return replace(job, result=trimmed, omitted=dict(omitted))


def _shorten(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Keep the details only of findings that can lead an entry that is shown in full."""
    causes: dict[Section, set[str]] = {section: set() for section in Section}
    for finding in sorted(findings, key=lambda finding: (not finding.blocking, not finding.evidence)):
        seen, cause = causes[section_of(finding)], finding.cause or finding.test
        if cause not in seen and len(seen) < _IN_FULL:
            seen.add(cause)
            yield replace(finding, message=abridge(finding.message), excerpt=abridge(finding.excerpt))
        else:
            message = clip(printable(finding.message), 100)
            yield replace(finding, message=message, excerpt="", reason="", remedy="", reproduce="", evidence=())
