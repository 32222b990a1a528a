"""Decides about whole jobs."""

from dataclasses import replace

from ci_alibi.model.result import Result


def concluded(result: Result) -> Result:
    trouble = not result.complete or result.problems or any(each.blocking for each in result.findings)
    return replace(result, blocking=bool(trouble or any(claim.blocking for claim in result.claims)))
