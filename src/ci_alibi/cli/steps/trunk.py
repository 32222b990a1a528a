"""Records a push to the default branch, if the token may write."""

from __future__ import annotations

from pathlib import Path

from ci_alibi.cli.publish import say
from ci_alibi.cli.record import read_for_history
from ci_alibi.cli.steps.step import Step
from ci_alibi.cli.trunk import open_trunk, refuse_pull_request
from ci_alibi.errors import AlibiError


def record(step: Step) -> None:
    """History is optional, so nothing here fails the job."""
    given = Path(step.given["result"])
    try:
        refuse_pull_request(step.context)
        results = {path.name: read_for_history(path) for path in (given.glob("*.json") if given.is_dir() else [given])}
        if tested := {name: result for name, result in results.items() if result.commit}:
            with open_trunk(step.context) as trunk:
                trunk.record(tested)
    except AlibiError as error:
        say(f"This run was not added to trunk history. {error}")
