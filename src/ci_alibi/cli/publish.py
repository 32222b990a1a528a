"""Shows results on GitHub: the job summary, annotations, step outputs and the pull request's comment."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from ci_alibi.github.context import Context
from ci_alibi.model.result import Result
from ci_alibi.render import workflow
from ci_alibi.render.digest import Digest, Job
from ci_alibi.render.links import Links
from ci_alibi.render.markdown import markdown
from ci_alibi.render.markup import prose
from ci_alibi.render.terminal import inert


def publish(results: Sequence[Result], context: Context, *, comment: bool) -> None:
    """A fault here is a warning, never an error: the verdict stands without any of this."""
    digest = _digest(results, context)
    if context.summary_file:
        _append(context.summary_file, summary(results, context), context)
    if context.output_file:
        _append(context.output_file, workflow.outputs(digest), context)
    if context.in_actions:
        for line in workflow.annotate(digest):
            print(line)
    if comment:
        _comment(digest.jobs, context)


def summary(results: Sequence[Result], context: Context) -> str:
    return markdown(_digest(results, context), Links(context.server_url, context.repository))


def _digest(results: Sequence[Result], context: Context) -> Digest:
    links = Links(context.server_url, context.repository)
    return Digest(
        [
            Job(result, links.log(result.github, context.check_run_id if result.github == context.origination else 0))
            for result in results
        ]
    )


def _comment(jobs: Sequence[Job], context: Context) -> None:
    if context.event_name and not context.pull_number:
        return  # A push or a merge queue has nothing to comment on.
    needed = {
        "GITHUB_EVENT_PATH": context.pull_number,
        "GITHUB_REPOSITORY": context.repository,
        "GITHUB_TOKEN": context.token,
    }
    if missing := [name for name, value in needed.items() if not value]:
        _no_comment(f"Cannot comment without a pull request and a token. Set {', '.join(missing)}.", context)
        return

    from ci_alibi.github.client import GitHubUnavailable
    from ci_alibi.github.comment import keep_comment

    try:
        print(f"alibi: {inert(keep_comment(jobs, context))}", file=sys.stderr)
    except GitHubUnavailable as fault:
        _no_comment(str(fault), context)


def _no_comment(why: str, context: Context) -> None:
    _warn(f"{why} The verdict stands.", context)
    if context.summary_file:
        _append(context.summary_file, f"\n> {prose(why)}\n", context)


def _append(path: Path, text: str, context: Context) -> None:
    try:
        with path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        _warn(f"Cannot write {path}: {error.strerror}. The verdict stands.", context)


def _warn(message: str, context: Context) -> None:
    if context.in_actions:
        print(workflow.annotation("warning", message, title="Alibi"))
    else:
        print(f"alibi: {inert(message)}", file=sys.stderr)
