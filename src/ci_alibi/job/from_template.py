"""Makes a first run of the reports of a runner that Alibi does not know, with the user's --rerun template."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ci_alibi.job.first_run import Excused, FirstRun
from ci_alibi.job.from_report import preserved, triage_without_reruns, write_counts
from ci_alibi.job.job import Job
from ci_alibi.job.missing_tests import Inquiring, missing_tests
from ci_alibi.job.pipeline import settle
from ci_alibi.model.result import Problem
from ci_alibi.reports.case import case_key
from ci_alibi.reports.junit import Report
from ci_alibi.rerun.launcher import Launcher
from ci_alibi.runners import program_name
from ci_alibi.runners.interface import Invocation
from ci_alibi.runners.template import FIELD
from ci_alibi.system.errors import AlibiError

_SHELL = re.compile(r"(ba|da|z|k)?sh|cmd|pwsh|powershell")
_STARTS_ANOTHER = re.compile(rf"{_SHELL.pattern}|env|exec|time|npx|node|python[\d.]*|ruby|perl|php|\w+=.*|-.*")
_STOPS_EARLY = re.compile(
    r"(?<!\S)(--?fail-?fast|--(?:bail|exitfirst|max-?fail|stop-on-\w+))\b(?![= ](?:0|false)\b)"
    r"|\bpytest\b[^;&|]*\s(-[qsv]*x[qsv]*)(?!\S)"
)
_STEP = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\[\s\S]|[<>]&|[^'"\\;&|\n])+""")


def parse_template(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise AlibiError(f"--rerun cannot be split into words: {error}. Check its quotes.") from None
    if not FIELD.search(text) or FIELD.search(words[0]):
        raise AlibiError("--rerun must be a program with {name}, {classname} or {file} in its arguments.")
    scripts = [word for before, word in pairwise(words) if re.fullmatch(r"-\w*c|/[cC]|-Command", before)]
    in_script = any(_SHELL.fullmatch(program_name(word)) for word in words) and any(map(FIELD.search, scripts))
    if in_script or {"&&", "||", "|", ";", ">"} & set(words):
        raise AlibiError(
            "--rerun is not a shell command, because a test's name must never be read as shell text. "
            """Where you need a shell, pass the name to it: sh -c 'cd sub && ./test "$1"' sh {name}"""
        )
    return ["env", *words] if re.match(r"\w+=", words[0]) else words


def triage_by_template(
    job: Job, report: Report, status: int | None, template: list[str], patterns: Sequence[str], since: float
) -> None:
    config, writer, counts = job.config, job.writer, report.counts
    if not (counts.failed or counts.flaky or job.lists.policy.claimed_entries):
        triage_without_reruns(job, report, status)
        return
    write_counts(job, report)
    failed = {case_key(case.classname, case.name) for case in report.cases if case.outcome in ("failed", "flaky")}
    command, later_steps, same_program = _test_step(config.command, template)
    # A list may name a test as pytest does, which only the report's own fields can match.
    lists = job.lists.resolve_reported(report.cases)
    # One process for each test cannot search for a polluter, so the others are never run singly.
    cases = {case_key(case.classname, case.name): case for case in report.cases}
    runner = Inquiring(
        Invocation(process=Path(), runner="template", argv=command, cwd=Path.cwd(), env=dict(config.env), since=since),
        config.home,
        template=template,
        reports=patterns,
        cases={test: case for test, case in cases.items() if test in failed or test in lists.claimed},
        same_program=same_program,
    )
    recording = runner.reported_run(report, status)
    with preserved(report.files, config.scratch):
        launcher = Launcher(config, runner.after(None, recording), since)
        settle(job, FirstRun(recording=recording, lists=lists, launcher=launcher), Excused())
        if status != 0 and recording.failures and not writer.blocking:
            writer.add_problems(missing_tests(job, launcher, recording, cases))
    if counts.failed and not writer.blocking and (found := _STOPS_EARLY.search(" ".join(command))):
        option = found[1] or found[2]
        writer.add_problems(
            Problem(
                message=f"Every test failure has an alibi, but `{option}` may have kept tests from running.",
                remedy="With --rerun, Alibi cannot run the rest. Have the command go on after a failure.",
            )
        )
    if later_steps and status != 0 and not writer.blocking:
        writer.add_problems(
            Problem(
                message="Every test failure has an alibi, but the command's later steps may not have run.",
                remedy="With --rerun, Alibi cannot hold the runner's exit. Move those steps to a step of their own.",
            )
        )


def _test_step(command: Sequence[str], template: Sequence[str]) -> tuple[list[str], bool, bool]:
    """The command as far as its tests, whether more follows, and whether that step starts the template's program."""
    if not (_SHELL.fullmatch(program_name(command[0])) and re.fullmatch(r"-\w*c", "".join(command[-2:-1]))):
        return list(command), False, _starts(command, template)
    script = command[-1]
    steps = [step for step in _STEP.finditer(script) if step[0].strip() and not step[0].strip().startswith("#")]
    tests = [step for step in steps if _starts(step[0].split(), template)]
    if not tests:
        return list(command) if len(steps) == 1 else [""], False, False
    # What reads the runner's output through a pipe is no later step.
    later = [
        step for step in steps if step.start() > tests[-1].end() and not re.search(r"[^|]\|$", script[: step.start()])
    ]
    return [*command[:-1], script[: tests[-1].end()]], bool(later), True


def _starts(words: Sequence[str], template: Sequence[str]) -> bool:
    if list(words) in (["npm", "test"], ["npm", "t"], ["npm", "run", "test"]):
        with suppress(OSError, ValueError, KeyError):
            scripts = json.loads(Path("package.json").read_bytes())["scripts"]
            if "posttest" not in scripts and len(_STEP.findall(scripts["test"])) == 1:
                words = scripts["test"].split()
    return _program(words) == _program(template)


def _program(words: Sequence[str]) -> str:
    return next((name for word in words if not _STARTS_ANOTHER.fullmatch(name := program_name(word.strip("'\"")))), "")
