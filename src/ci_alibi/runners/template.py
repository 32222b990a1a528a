"""Any other runner, through its JUnit reports and a command that runs one test. A test is `classname::name`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

from ci_alibi.model.evidence import Outcome
from ci_alibi.model.recording import Ending, Recording
from ci_alibi.reports.case import Case, CaseFailure, case_key
from ci_alibi.reports.find import find_files
from ci_alibi.reports.junit import Report, read_reports
from ci_alibi.runners import program_name
from ci_alibi.runners.child import Child
from ci_alibi.runners.driven import DrivenPlan, DrivenRunner, Error, ParsedRun
from ci_alibi.runners.failures import Translator
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.system.errors import AlibiError
from ci_alibi.verdict.rest_of_run import explains

FIELD = re.compile(r"\{(name|classname|file)\}")
_FRAME = re.compile(r"^\s+(at .*|\.\.\. \d+ more|\d+: \S+)(\n|\Z)", re.MULTILINE)
_EMPTY_WORDS = re.compile(r"(?i)((tests?|command|process|exit(ed)?|with|code|status|failed|failure|error|\d+)\b\W*)*")
_IGNORES_FAILURES = re.compile(r"(-Dmaven\.test\.failure\.ignore|-PignoreFailures)\b(?!=false)")
_FIRST_SHELL_STATUS = 126
_OPAQUE = (
    "A failing test may have kept a later part of the command from running. Give the test runner's own command, "
    "the one that --rerun starts, or have the command exit with 0 when only tests fail."
)


@dataclass(frozen=True, eq=False)
class Template(DrivenRunner):
    """`argv` is the command that runs all the tests, or empty if it is not known which part of the user's does."""

    template: Sequence[str] = ()
    reports: Sequence[str] = ()
    cases: Mapping[str, Case] = field(default_factory=dict)
    """The tests that may be run singly."""
    same_program: bool = False
    """The command is the template's program, and no script around it."""

    replays_units = True
    is_recognised = False
    failing_statuses = None

    def reported_run(self, report: Report, status: int | None) -> Recording:
        """The first run, which only its reports and the command's exit status tell of."""
        paths = CheckoutPaths.in_place(self.root)
        translator, tests = Translator(paths, paths.noise(self.env)), parse_cases(report.cases, ParsedRun()).tests
        # A replay runs the whole command, so it is as if all the others came before each failure.
        order = sorted(tests, key=lambda test: tests[test].outcome == "failed")
        attempts = {
            test: translator.attempt(
                cast(Outcome, tests[test].outcome), [error.as_event() for error in tests[test].errors]
            )
            for test in order
        }
        for case in (case for case in report.cases if case.failures):
            test, file = case_key(case.classname, case.name), case.file and paths.locate(case.file)
            located = tuple(replace(each, file=file or None, line=case.line) for each in attempts[test].failures)
            attempts[test] = replace(attempts[test], failures=located)
        failed = bool(report.counts.failed) and not _ignores_failures(self.argv)
        explained = explains(status or 0, failed=failed, statuses=range(1, _FIRST_SHELL_STATUS))
        return Recording(
            attempts=attempts,
            final={test: "passed" if tests[test].recovered else attempts[test].outcome for test in order},
            collected=order,
            orders=[order],
            seconds=dict.fromkeys(order, report.seconds / max(len(order), 1)),
            gates=[] if status == 0 else ["the rest of the command"],
            ending=Ending(status=status or 0, explained=explained),
        )

    @property
    def python(self) -> str | None:
        is_python = self.template and program_name(self.template[0]).startswith("python")
        return shutil.which(self.template[0], path=self.env.get("PATH")) if is_python else None

    def is_concurrent(self, tests: Collection[str]) -> bool:
        return False  # A replay is the whole command.

    def program(self, plan: DrivenPlan) -> str:
        return str(plan.facts["template"][0])

    def facts(self, tests: Sequence[str]) -> dict[str, Any]:
        known = {test: _fields(self.cases[test]) for test in tests if test in self.cases}
        return {"template": self.template, "reports": self.reports, "same_program": self.same_program, "tests": known}

    def moved_in(self, paths: CheckoutPaths, plan: DrivenPlan) -> Self:
        # tox refuses a link for an environment, and through one it would install the base into the user's.
        for folder in (folder for folder in paths.shared if folder.parent.name == ".tox"):
            if (copy := paths.root / folder.relative_to(paths.home)).is_symlink():
                copy.unlink()
        moved = replace(self, template=list(map(paths.moved, plan.facts["template"])))
        return replace(
            self,
            template=[plan.python if plan.python and word == moved.python else word for word in moved.template],
            reports=list(map(paths.moved, plan.facts["reports"])),
            same_program=plan.facts["same_program"],
        )

    def run(self, plan: DrivenPlan) -> ParsedRun:
        try:
            return self._alone(plan) if plan.alone else self._all(plan)
        except (AlibiError, OSError) as error:
            print(f"error: {error}")
            return ParsedRun(1, finished=False)

    def _alone(self, plan: DrivenPlan) -> ParsedRun:
        parsed = ParsedRun()
        for argv in dict.fromkeys(tuple(self._filled(fields)) for fields in plan.facts["tests"].values()):
            status, cases = self._once(argv, plan.timeout)
            parsed.status = parsed.status or status
            parse_cases([case for case in cases if case_key(case.classname, case.name) not in parsed.tests], parsed)
        return parsed

    def _all(self, plan: DrivenPlan) -> ParsedRun:
        if self.argv == [""]:
            raise AlibiError("no step of the command starts the program that --rerun does, so none can be replayed.")
        status, cases = self._once(self.argv, None)
        parsed = parse_cases(cases, ParsedRun(status))
        failed = [case for case in cases if case.outcome == "failed"]
        if plan.tests is None and status and failed:
            parsed.gates = ["the rest of the command"]
            if not self.same_program:
                parsed.trouble = _OPAQUE
            elif _ignores_failures(self.argv):
                parsed.trouble = "The command ignores failing tests, so something else failed it."
            elif status >= _FIRST_SHELL_STATUS or (
                status not in (1, len(failed)) and status != self._once(self._filled(_fields(failed[0])), None)[0]
            ):
                parsed.trouble = "One failing test alone ends the runner with another status."
        return parsed

    def _once(self, argv: Sequence[str], timeout: float | None) -> tuple[int, list[Case]]:
        """Only the reports that this very start wrote are read."""
        before = self._stamps()
        status = Child(self.invocation).run(argv, timeout)
        fresh = [path for path, stamp in self._stamps().items() if before.get(path) != stamp]
        if not fresh:
            raise AlibiError(f"`{argv[0]}` wrote no report to {', '.join(self.reports)}.")
        return status, read_reports([str(path) for path in fresh], among_others=True).cases

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        files: dict[Path, bool] = {}
        for pattern in self.reports:
            with suppress(AlibiError):
                files |= find_files([pattern])
        return {file: (file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files}

    def _filled(self, fields: dict[str, str]) -> list[str]:
        words = [FIELD.sub(lambda found: fields[found[1]], word) for word in self.template]
        for word, filled in zip(self.template, words, strict=True):
            if empty := next((name for name in FIELD.findall(word) if not fields[name]), None):
                raise AlibiError(f"the report gives this test no {empty}, which --rerun needs.")
            if filled.startswith("-") and not word.startswith("-") and "--" not in self.template:
                raise AlibiError("the test's name would be read as an option. In --rerun, write `--option={name}`.")
        return words

    def command(self, tests: Sequence[str]) -> list[str]:
        with suppress(AlibiError, KeyError):
            return self._filled(_fields(self.cases[tests[-1]]))
        return self.argv


def _ignores_failures(command: Sequence[str]) -> bool:
    """Maven and Gradle exit with 1 whatever went wrong. Told to ignore failures, they mean something else by it."""
    return any(map(_IGNORES_FAILURES.search, command))


def _fields(case: Case) -> dict[str, str]:
    return {"name": case.name, "classname": case.classname, "file": case.file or ""}


def parse_cases(cases: Sequence[Case], parsed: ParsedRun) -> ParsedRun:
    for case in cases:
        failed = case.outcome in ("failed", "flaky")
        errors = [_error(failure, case) for failure in case.failures] or [Error("")] if failed else []
        outcome = "passed" if case.outcome == "flaky" else case.outcome
        parsed.add(case_key(case.classname, case.name), outcome, errors=errors)
    return parsed


def _error(failure: CaseFailure, case: Case) -> Error:
    """A stack's frames are left out but for the innermost of the test's own class, which tells its assertions apart."""
    text = _FRAME.sub("", failure.text).strip()
    message = text if failure.message in text else f"{failure.message}\n{text}".strip()
    own = re.search(rf"at (?:\S*/)?({re.escape(case.classname)}\.[\w$]+)\(", failure.text) if case.classname else None
    if _EMPTY_WORDS.fullmatch(message):
        return Error("", exception=failure.type or None, label=message)
    return Error(f"{message} (in {own[1]})" if own else message, exception=failure.type or None)


RUNNER = Template
