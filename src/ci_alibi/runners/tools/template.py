"""Any other runner, through its JUnit reports and a command that runs one test. A test is `classname::name`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ci_alibi.reports.case import Case, CaseFailure, case_key
from ci_alibi.reports.find import find_files
from ci_alibi.reports.junit import read_reports
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.tools import program_name
from ci_alibi.runners.tools.child import Child
from ci_alibi.runners.tools.results import Error, Results
from ci_alibi.runners.tools.tool import Task, Tool
from ci_alibi.system.errors import AlibiError

FIELD = re.compile(r"\{(name|classname|file)\}")
_FRAME = re.compile(r"^\s+(at .*|\.\.\. \d+ more|\d+: \S+)(\n|\Z)", re.MULTILINE)
_EMPTY_WORDS = re.compile(r"(?i)((tests?|command|process|exit(ed)?|with|code|status|failed|failure|error|\d+)\b\W*)*")
_IGNORES_FAILURES = re.compile(r"(-Dmaven\.test\.failure\.ignore|-PignoreFailures)\b(?!=false)")
_FIRST_SHELL_STATUS = 126
_OPAQUE = (
    "A failing test may have kept a later part of the command from running. Give the test runner's own command, "
    "the one that --rerun starts, or have the command exit with 0 when only tests fail."
)


class Template(Tool):
    """`argv` is the command that runs all the tests, or empty if it is not known which part of the user's does."""

    replays_units = True
    is_recognised = False
    failing_status = 0

    template: Sequence[str] = ()
    reports: Sequence[str] = ()
    cases: dict[str, Case]
    same_program = False
    """The command is the template's program, and no script around it."""

    @property
    def python(self) -> str | None:
        is_python = self.template and program_name(self.template[0]).startswith("python")
        return shutil.which(self.template[0], path=self.env.get("PATH")) if is_python else None

    def is_concurrent(self, tests: Collection[str]) -> bool:
        return False  # A replay is the whole command.

    def program(self, task: Task) -> str:
        return str(task.extra["template"][0])

    def facts(self, tests: Sequence[str]) -> dict[str, Any]:
        known = {test: _fields(self.cases[test]) for test in tests if test in self.cases}
        return {"template": self.template, "reports": self.reports, "same_program": self.same_program, "tests": known}

    def move_in(self, site: CheckoutPaths) -> None:
        self._site = site
        # tox refuses a link for an environment, and through one it would install the base into the user's.
        for folder in (folder for folder in site.shared if folder.parent.name == ".tox"):
            if (copy := site.root / folder.relative_to(site.home)).is_symlink():
                copy.unlink()

    def run(self, task: Task) -> Results:
        self.template = [self._site.moved(word) for word in task.extra["template"]]
        self.template = [task.python if task.python and word == self.python else word for word in self.template]
        self.reports = [self._site.moved(pattern) for pattern in task.extra["reports"]]
        try:
            return self._alone(task) if task.alone else self._all(task)
        except (AlibiError, OSError) as error:
            print(f"error: {error}")
            return Results(1, finished=False)

    def _alone(self, task: Task) -> Results:
        results = Results()
        for argv in dict.fromkeys(tuple(self._filled(fields)) for fields in task.extra["tests"].values()):
            status, cases = self._once(argv, task.timeout)
            results.status = results.status or status
            as_results([case for case in cases if case_key(case.classname, case.name) not in results.tests], results)
        return results

    def _all(self, task: Task) -> Results:
        if self.argv == [""]:
            raise AlibiError("no step of the command starts the program that --rerun does, so none can be replayed.")
        status, cases = self._once(self.argv, None)
        results = as_results(cases, Results(status))
        failed = [case for case in cases if case.outcome == "failed"]
        if task.tests is None and status and failed:
            results.gates = ["the rest of the command"]
            if not task.extra["same_program"]:
                results.trouble = _OPAQUE
            elif ignores_failures(self.argv):
                results.trouble = "The command ignores failing tests, so something else failed it."
            elif status >= _FIRST_SHELL_STATUS or (
                status not in (1, len(failed)) and status != self._once(self._filled(_fields(failed[0])), None)[0]
            ):
                results.trouble = "One failing test alone ends the runner with another status."
        return results

    def _once(self, argv: Sequence[str], timeout: float | None) -> tuple[int, list[Case]]:
        """Only the reports that this very start wrote are read."""
        before = self._stamps()
        status = Child(self).run(argv, timeout)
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


def ignores_failures(command: Sequence[str]) -> bool:
    """Maven and Gradle exit with 1 whatever went wrong. Told to ignore failures, they mean something else by it."""
    return any(map(_IGNORES_FAILURES.search, command))


def _fields(case: Case) -> dict[str, str]:
    return {"name": case.name, "classname": case.classname, "file": case.file or ""}


def as_results(cases: Sequence[Case], results: Results) -> Results:
    for case in cases:
        failed = case.outcome in ("failed", "flaky")
        errors = [_error(failure, case) for failure in case.failures] or [Error("")] if failed else []
        outcome = "passed" if case.outcome == "flaky" else case.outcome
        results.add(case_key(case.classname, case.name), outcome, errors=errors)
    return results


def _error(failure: CaseFailure, case: Case) -> Error:
    """A stack's frames are left out but for the innermost of the test's own class, which tells its assertions apart."""
    text = _FRAME.sub("", failure.text).strip()
    message = text if failure.message in text else f"{failure.message}\n{text}".strip()
    own = re.search(rf"at (?:\S*/)?({re.escape(case.classname)}\.[\w$]+)\(", failure.text) if case.classname else None
    told = not _EMPTY_WORDS.fullmatch(message)
    label = "" if told else message
    return Error(f"{message}{f' (in {own[1]})' if own else ''}" * told, exception=failure.type or None, label=label)


TOOL = Template
