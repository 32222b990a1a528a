"""What other CI systems and apps say of a commit, through checks and statuses."""

from __future__ import annotations

from dataclasses import dataclass

from msgspec import Struct

from ci_alibi.github.client import Rest, translate_faults
from ci_alibi.github.runs import FAILED


@dataclass(frozen=True)
class ExternalCheck:
    name: str
    failed: bool
    pending: bool
    text: str
    url: str | None


class _App(Struct):
    slug: str = ""


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _CheckRun(Struct):
    name: str
    status: str
    output: _Output
    conclusion: str | None = None
    html_url: str | None = None
    app: _App | None = None


class _Status(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


def external_checks(rest: Rest, sha: str) -> list[ExternalCheck]:
    with translate_faults("list the checks of outside CI", permission="checks: read"):
        return [
            ExternalCheck(
                check.name,
                failed=check.conclusion in (*FAILED, "action_required"),
                pending=check.status != "completed",
                text="\n".join(filter(None, [check.output.title, check.output.summary, check.output.text])),
                url=_web(check.html_url),
            )
            for check in rest.each(f"commits/{sha}/check-runs", "check_runs", _CheckRun)
            if not (check.app and check.app.slug == "github-actions")
        ]


def external_statuses(rest: Rest, sha: str) -> list[ExternalCheck]:
    with translate_faults("list the statuses of outside CI", permission="statuses: read"):
        return [
            ExternalCheck(
                status.context,
                failed=status.state in ("failure", "error"),
                pending=status.state == "pending",
                text=status.description or "",
                url=_web(status.target_url),
            )
            for status in rest.each(f"commits/{sha}/status", "statuses", _Status)
        ]


def _web(url: str | None) -> str | None:
    return url if url and url.startswith(("https://", "http://")) and len(url) < 500 else None
