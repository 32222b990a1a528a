"""The reply to `/alibi accept`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from ci_alibi.model.result import Result
from ci_alibi.render.markup import code, prose
from ci_alibi.render.text import some
from ci_alibi.verdict.acceptance import Grant, Refusal
from ci_alibi.verdict.jobs import blocks

_MOST_NAMES = 10


def reply(outcomes: Sequence[Grant | Refusal], head: str, results: Sequence[Result], then: Sequence[str]) -> str:
    """`results` are the commit's, with all that is accepted. `then` tells what became of their runs."""
    failing = sorted({finding.test for result in results for finding in result.findings if finding.blocking})
    lines = [line for outcome in dict.fromkeys(outcomes) for line in _outcome(outcome, head, failing)]
    if any(isinstance(outcome, Grant) or outcome.test for outcome in outcomes):
        if failing:
            lines.append(f"Still blocking: {some([code(test) for test in failing], _MOST_NAMES)}.")
        if others := [code(result.job, 80) for result in results if _blocks_otherwise(result)]:
            lines.append(
                f"Something other than a test's failure blocks {some(others, _MOST_NAMES)}. It cannot be accepted."
            )
        if not results:
            lines.append(f"No job has reported on {code(head[:7])} yet.")
    return "\n\n".join([*lines, *map(prose, then)])


def _outcome(outcome: Grant | Refusal, head: str, failing: Sequence[str]) -> Iterator[str]:
    if isinstance(outcome, Grant):
        who = code(outcome.acceptance.by, 60)
        yield f"☑️ {who} accepted the failure of {code(outcome.test)} for commit {code(head[:7])}. A new push ends that."
        return
    yield f"❌ Nothing was accepted{f' for {code(outcome.test)}' if outcome.test else ''}. {outcome.why}"
    if name := outcome.test[:300]:
        for near in ([test for test in failing if name in test] or get_close_matches(name, failing[:1000], 1))[:1]:
            yield f"Did you mean {code(f'/alibi accept {near} REASON', 400)}?"


def _blocks_otherwise(result: Result) -> bool:
    return blocks(result) and (bool(result.problems) or not any(finding.blocking for finding in result.findings))
