"""`alibi disabled`: what is off here and why, and which entries are stale."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ci_alibi.cli.collect import Collected, collect_tests
from ci_alibi.cli.policy import load_listing
from ci_alibi.disabled.entry import LIST_FILE, Entry, Listing
from ci_alibi.disabled.jsonlist import FORMAT, Snapshot, Status
from ci_alibi.disabled.lists import load_own_list
from ci_alibi.disabled.platforms import Here
from ci_alibi.disabled.policy import today, unknown_platform_notes
from ci_alibi.disabled.references import Home, Reference
from ci_alibi.disabled.stale import assess
from ci_alibi.github.context import Context
from ci_alibi.render.text import count, inert
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.git import top_level
from ci_alibi.system.result_file import write_json
from ci_alibi.workflow.project import recognise

_MOST_ISSUE_CHECKS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [-- CMD]"
    parser.epilog = "CMD is your test command. Its tests are listed, to check the entries' names."
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every platform's entries, for --disabled")
    parser.add_argument("--disabled", action="append", default=[], metavar="FILE", help="another list: a file or a URL")
    parser.add_argument("--platforms", action="append", default=[], metavar="A,B", help="your own names for this job")


def execute(args: argparse.Namespace) -> int:
    context = Context.from_env(os.environ)
    home = Home(context.repository, context.server_url)
    root = top_level(Path.cwd()) or Path.cwd()
    listing = load_listing(load_own_list(root, home), root=root, context=context, lists=args.disabled)
    notes = [*listing.notes, *unknown_platform_notes(listing.entries, args.platforms)]
    if not (listing.has_issues or context.in_actions or (context.token and context.repository)):
        notes.append("Issues were not read. Set GITHUB_REPOSITORY (owner/name) and GITHUB_TOKEN to include them.")
    found, command = _collect(args.command, root, notes) if listing.entries else (None, "")
    here = Here(env=found.env if found else os.environ, extra=args.platforms, python=found.python if found else None)
    statuses = assess(
        listing.entries,
        tests=found.tests if found else None,
        prefix=found.prefix if found else "",
        here=here,
        closed=_with_closed_issue(listing, context, home, notes),
        today=today(),
    )
    if args.json:
        write_json(_snapshot(listing, here, statuses), args.json)
    lines = [*_describe(listing.entries, statuses, here, command), *(f"Note: {note}" for note in [*notes, *here.notes])]
    print(inert("\n".join(lines).rstrip()))
    return 0


def _collect(command: Sequence[str], root: Path, notes: list[str]) -> tuple[Collected | None, str]:
    """The tests, and the test command to suggest."""
    if command:
        return collect_tests(command), shlex.join(command)
    if shutil.which("pytest"):
        with suppress(AlibiError):
            if (found := collect_tests(["pytest"])).tests:
                return found, "pytest"
    usual = _usual_command(root)
    cause = "plain `pytest` could not collect the tests" if shutil.which("pytest") else "pytest is not on PATH"
    cause = "" if usual else f", as {cause}"
    usual = usual or "CMD"
    notes.append(f"Names were not checked{cause}. Give your test command to check them: alibi disabled -- {usual}")
    return None, usual


def _usual_command(root: Path) -> str | None:
    """The project's test command, if its files tell. A Python project's do not tell pytest from unittest."""
    with suppress(AlibiError):
        if (project := recognise(root)) and not project.python:
            return project.run
    return None


def _with_closed_issue(listing: Listing, context: Context, home: Home, notes: list[str]) -> set[Entry]:
    issues = {entry: Reference.of_entry(entry) for entry in listing.entries}
    numbers = {entry: issue.number for entry, issue in issues.items() if issue and home.owns(issue)}
    closed = {issue.number for issue in map(Reference.of_entry, listing.closed) if issue}
    unknown = sorted(set(numbers.values()) - closed - {n for entry, n in numbers.items() if entry.origin == "issue"})
    if unknown and context.token and context.repository:
        from ci_alibi.github.issues import closed_among

        if unknown[_MOST_ISSUE_CHECKS:]:
            notes.append(
                f"Only the oldest {_MOST_ISSUE_CHECKS} of {len(unknown)} issues were checked for being closed."
            )
        try:
            closed |= closed_among(context, unknown[:_MOST_ISSUE_CHECKS])
        except AlibiError as error:
            notes.append(str(error))
    return {entry for entry, number in numbers.items() if number in closed}


def _snapshot(listing: Listing, here: Here, statuses: list[Status]) -> Snapshot:
    return Snapshot(
        format=FORMAT,
        entries=listing.entries,
        closed=listing.closed,
        has_issues=listing.has_issues,
        notes=listing.notes,
        platforms=here.names,
        status=tuple(statuses),
    )


def _describe(entries: Sequence[Entry], statuses: list[Status], here: Here, command: str) -> Iterator[str]:
    if not entries:
        yield f"Nothing is disabled. List a test in {LIST_FILE}, or open an issue titled `DISABLED <node id>`."
        return
    pairs = list(zip(entries, statuses, strict=True))
    elsewhere = [(e, s) for e, s in pairs if not s.off_here and not {"no-match", "expired"} & set(s.stale)]
    off = [(entry, status) for entry, status in pairs if status.off_here]
    yield f"Off here ({', '.join(here.names)}):" + ("" if off else " nothing")
    yield from (line for pair in off for line in _why(*pair))
    if elsewhere:
        yield "\nOff on other platforms only:"
        yield from (line for pair in elsewhere for line in _why(*pair))
    if stale := [(entry, status) for entry, status in pairs if status.stale]:
        yield "\nStale:"
        yield from (line for pair in stale for line in _what_is_stale(*pair))
    if off:
        yield f"\nTo run a disabled test: alibi rerun TEST --times 20 -- {command}"
    yield ""


def _why(entry: Entry, status: Status) -> Iterator[str]:
    yield f"  {entry.test}" + (f" ({count(status.tests, 'test')})" if status.tests and status.tests > 1 else "")
    yield f"    {entry.skip_reason}" + (f" (until {entry.until})" if entry.until else "")


def _what_is_stale(entry: Entry, status: Status) -> Iterator[str]:
    yield f"  {entry.test} ({entry.source})"
    if "no-match" in status.stale:
        yield "    Matches no test collected here." + (f" Is it now {status.suggestion}?" if status.suggestion else "")
    if "expired" in status.stale:
        yield f"    Expired after {entry.until}, so it disables nothing. Remove it, or move `until`."
    if "issue-closed" in status.stale:
        yield f"    Its issue, {entry.issue}, is closed. Remove the entry, or reopen the issue."
