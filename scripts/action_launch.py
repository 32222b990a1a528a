"""The action's main step: turns its inputs into one call of `alibi`."""

import json
import os
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ci_alibi import cli
from ci_alibi.errors import AlibiError
from ci_alibi.experiment.process import in_bash
from ci_alibi.github.context import Context
from ci_alibi.render.workflow import annotation

PREFIX = "ALIBI_INPUT_"
SINGLE = ("base", "base-setup", "budget", "exit-status", "json", "name", "platforms", "pr-body", "test-timeout")
SINGLE += ("repeat-new", "rerun")


def take_inputs() -> dict[str, str]:
    """The inputs that were given. They leave the environment, which the tests inherit."""
    taken = {name: os.environ.pop(name).strip() for name in list(os.environ) if name.startswith(PREFIX)}
    return {name.removeprefix(PREFIX).lower().replace("_", "-"): value for name, value in taken.items() if value}


def check(inputs: dict[str, str]) -> None:
    if "run" not in inputs and "junit" not in inputs:
        raise AlibiError(
            "There is nothing to do. Set `run` to the test command, or `junit` to an earlier step's reports."
        )
    for name in ("command", "exit-status"):
        if name in inputs and "run" in inputs:
            raise AlibiError(f"`{name}` describes an earlier test step, so it does not go with `run`. Remove one.")
    if not (status := inputs.get("exit-status", "0")).removeprefix("-").isdecimal():
        raise AlibiError(f"`exit-status` is '{status}'. Give it the number that the test command exited with, its $?.")
    if (comment := inputs.get("comment", "true")).lower() not in ("true", "false"):
        raise AlibiError(f"`comment` is '{comment}'. Set it to true or false.")


def arguments(inputs: dict[str, str], bash: str) -> list[str]:
    words = [f"--{name}={inputs[name]}" for name in SINGLE if name in inputs]
    words += [f"--disabled={path}" for path in lines(inputs.get("disabled", ""))]
    reports = lines(inputs.get("junit", ""))
    if "run" in inputs:
        words = ["run", *words, *(f"--junit={report}" for report in reports)]
    else:
        words = ["triage", *words, *(f"./{report}" if report.startswith("-") else report for report in reports)]
    if script := inputs.get("run") or inputs.get("command"):
        words += ["--", *in_bash(bash, script)]
    return words


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def job_name(matrix: object, use: int) -> str:
    """As GitHub names a leg, so that no two legs, or two uses in one job, share a name."""
    values = ", ".join(leaves(matrix))
    return os.environ.get("GITHUB_JOB", "tests") + (f" ({values})" if values else "") + (f" [{use}]" if use > 1 else "")


def leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    elif value not in (None, ""):
        yield value if isinstance(value, str) else json.dumps(value)


def claim_folder() -> tuple[int, Path]:
    """Which use of the action this is within its job, and a folder for it."""
    folders = ((use, Path(os.environ["RUNNER_TEMP"], f"alibi-result-{use}")) for use in count(1))
    use, folder = next(pair for pair in folders if not pair[1].exists())
    folder.mkdir()
    return use, folder


def pushed_to_trunk() -> bool:
    context = Context.from_env(os.environ)
    return context.event_name == "push" and os.environ.get("GITHUB_REF") == f"refs/heads/{context.default_branch}"


def main() -> int:
    inputs = take_inputs()
    bash = os.environ.pop("ALIBI_ACTION_BASH")
    is_leg = os.environ.pop("ALIBI_ACTION_LEG", "")  # Of the reusable workflow, whose last job comments.
    os.environ.pop("ALIBI_ACTION_PYTHON", None)
    matrix = json.loads(os.environ.pop("ALIBI_ACTION_MATRIX", "") or "null")
    try:
        check(inputs)
    except AlibiError as error:
        print(annotation("error", str(error), title="Alibi"))
        return 2
    use, folder = claim_folder()
    inputs.setdefault("name", job_name(matrix, use))
    inputs["json"] = os.path.abspath(inputs.get("json", folder / "alibi.json"))
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"json={inputs['json']}", file=outputs)
        shares = inputs.get("comment", "true").lower()
        print(f"share={shares}\ncomment={'false' if is_leg else shares}", file=outputs)
        print(f"record={json.dumps(pushed_to_trunk() and not is_leg)}", file=outputs)
    return cli.main(arguments(inputs, bash))


if __name__ == "__main__":
    sys.exit(main())
