"""Keeps secrets out of the comment. The runner masks them in logs and summaries, but not in what a job posts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ci_alibi.model.result import Result

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)_?KEY)$", re.IGNORECASE
)
_SHORTEST = 12  # Shorter values are mostly stand-ins such as `postgres`, whose masking would garble errors.


def secrets_in(environ: Mapping[str, str]) -> tuple[str, ...]:
    """Longest first, and line by line, since an excerpt indents the lines of a key."""
    lines = {
        line.strip() for name, value in environ.items() if _SECRET_NAME.search(name) for line in value.splitlines()
    }
    return tuple(sorted((line for line in lines if len(line) >= _SHORTEST), key=lambda line: (-len(line), line)))


def redact(result: Result, secrets: Sequence[str]) -> Result:
    def mask(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "***")
        return text

    findings = tuple(
        replace(
            finding,
            test=mask(finding.test),
            message=mask(finding.message),
            excerpt=mask(finding.excerpt),
            reason=mask(finding.reason),
            reproduce=mask(finding.reproduce),
        )
        for finding in result.findings
    )
    problems = tuple(replace(one, message=mask(one.message), excerpt=mask(one.excerpt)) for one in result.problems)
    return replace(result, findings=findings, problems=problems, notes=tuple(map(mask, result.notes)))
