"""CTest. A test is `ctest::name`."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from xml.etree.ElementTree import Element

from ci_alibi.reports.results import interpret
from ci_alibi.reports.xmlstream import clean_chunks, growing_tree
from ci_alibi.runners.child import LISTING_S, Child, answer, first_json, plain
from ci_alibi.runners.driven import DrivenPlan, DrivenRunner, Error, ParsedRun, rest_of
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.options import LONGEST_FILTER, Options, any_of, literal
from ci_alibi.system.errors import AlibiError

_WHERE = "--test-dir|--preset|-C|--build-config"
_INCLUDE, _EXCLUDE = "-R|--tests-regex", "-E|--exclude-regex"
_REPORTS = "--output-junit|-O|--output-log"
_POSITIONS = "-I|--tests-information|-U|--union|--rerun-failed"
_REPEATS = "--repeat|--repeat-until-fail"
_WITH_VALUE = f"{_WHERE}|{_REPEATS}|{_INCLUDE}|{_EXCLUDE}|{_REPORTS}|-I|--tests-information|--timeout"
_OTHER_JOBS = re.compile(r"-[NSD]|-SP|--(show-only|script|dashboard|build-and-test|help|version|list-|print-|launch).*")
_VERDICT = re.compile(r"^\s*\d+ - (.+?) \(([^()]+)\)(?:\s.*)?$", re.MULTILINE)
_OWN_MODE = re.compile(r"-[TM].*|--(test-action|test-model|interactive-debug-mode).*")
_AS_OUTSIDE_A_DASHBOARD = """
unset(ENV{DASHBOARD_TEST_FROM_CTEST})
unset(ENV{DART_TEST_FROM_DART})
set(ENV{CTEST_INTERACTIVE_DEBUG_MODE} 1)
"""
_ATTEMPT = re.compile(
    r"^(\d+)/\d+ Test: ([^\n]*)\n.*?^Output:\n-+\n(.*?)<end of output>\nTest time = [^\n]*\n-+\nTest (Pass|Fail)",
    re.MULTILINE | re.DOTALL,
)
_ENDING = re.compile(r"^[\d/ ]*\w+ +#(\d+): .*\.([^.\n]*)\*\*\*(?:Exception: ([A-Za-z]*)|(\w+))", re.MULTILINE)
_TIME = re.compile(r" \(\d+ ms(?: total)?\)")


@dataclass(frozen=True, eq=False)
class CTest(DrivenRunner):
    in_copy: bool = False

    failing_statuses = (8,)
    takes_order = True

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        return not any(map(_OTHER_JOBS.fullmatch, argv[1:]))

    def _without(self, names: str) -> list[str]:
        """CTest has no other words than options and values, so what `Options` cannot place stays where it is."""
        words, rest = [], iter(self.argv[1:])
        for word in rest:
            if not re.fullmatch(names, word.partition("=")[0]):
                words.append(word)
            elif re.fullmatch(_WITH_VALUE, word):
                next(rest, "")
        return words

    @cached_property
    def _options(self) -> Options:
        return Options.parse(self.argv[1:], _WITH_VALUE)

    def run(self, plan: DrivenPlan) -> ParsedRun:
        own = [] if plan.rerun else self._options.values("--output-junit")
        report, parsed = plan.folder / "ctest.xml", ParsedRun()
        words = self._without(f"--stop-on-failure|{_REPORTS if plan.rerun else '--output-junit'}")
        if plan.tests is not None and len(chosen := _pattern(plan.tests)) <= LONGEST_FILTER:
            words = [*self._without(f"--stop-on-failure|--no-tests|{_REPORTS}|{_POSITIONS}"), "-R", chosen or "^$"]
            words += ["--no-tests=ignore"]
        skipped = [test for test in self.listing(plan) if test in plan.skip] if plan.skip else []
        if skipped and len(unwanted := _pattern(skipped)) <= LONGEST_FILTER:
            words += ["-E", any_of([*self._options.values(_EXCLUDE)[-1:], unwanted])]
            for test in skipped:
                parsed.add(test, "skipped")
        if plan.timeout and not self._options.values("--timeout"):
            words += ["--timeout", str(plan.timeout)]
        if plan.first_order and len(plan.tests or ()) > 1:
            self._keep_order(plan)
        words += self._for_exit_codes()
        child, records = Child(self.invocation), _Records(self._folder)
        parsed.status = child.run([self.argv[0], *words, "--output-junit", str(report)])
        if not report.exists():
            parsed.trouble = child.output.strip()[-1000:] if parsed.status else ""
            return parsed
        verdicts = dict(_VERDICT.findall(child.output.rpartition("The following tests FAILED:")[2]))
        *_, (root, _) = growing_tree(clean_chunks(report))
        retried, codes, places = records.retried(child.output), records.exit_codes(), records.places()
        for case in sorted(root.iter("testcase"), key=lambda case: places.get(case.get("name", ""), -1)):
            name = case.get("name", "")
            _add(parsed, case, verdicts.get(name), retried.pop(name, []), codes.get(name))
        for path in own[-1:]:
            (target := self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(report, target)
        return parsed

    def _for_exit_codes(self) -> list[str]:
        """Only a dashboard run records them. That would change the user's build folder and log, so reruns alone are."""
        if any(map(_OWN_MODE.fullmatch, self.argv[1:])) or not self._add_to_tests(_AS_OUTSIDE_A_DASHBOARD):
            return []
        return ["--test-dir", str(self._folder), "-T", "Test", "--no-compress-output"]

    def _keep_order(self, plan: DrivenPlan) -> None:
        """CTest shuffles by giving each test a random cost, which its listing shows. Dependencies come before costs."""
        listed = self._listed() if self._options.values("--schedule-random|--preset") else []
        if not (listed and all(any(each["name"] == "COST" for each in test.get("properties", ())) for test in listed)):
            return
        known = {f"ctest::{test['name']}" for test in listed} - set(plan.skip)
        names = [f"[==[{rest_of(test)}]==]" for test in plan.tests or () if test in known]
        chain = (f"\nset_tests_properties({later} PROPERTIES DEPENDS {earlier})" for earlier, later in pairwise(names))
        if not self._add_to_tests("".join(chain)):
            raise AlibiError("CTest's random order can be replayed only in a build folder inside the checkout.")

    def _add_to_tests(self, commands: str) -> bool:
        """False if the list of tests is not a copy's."""
        file = self._folder.resolve() / "CTestTestfile.cmake"
        if ours := self.in_copy and file.is_file() and file.resolve().is_relative_to(self.root.resolve()):
            file.write_bytes(file.read_bytes() + commands.encode())
        return ours

    @cached_property
    def _folder(self) -> Path:
        """The build folder, from which CTest takes a report's path to start."""
        if self._options.values("--preset") and not self._options.values("--test-dir"):
            with TemporaryDirectory() as scratch:  # A preset can silence the output, but not the log.
                (log := Path(scratch, "log")).touch()
                answer(self.invocation, [self.argv[0], *self._options.only(_WHERE), "-N", "-O", str(log)], LISTING_S)
                text = log.read_text(encoding="utf-8", errors="replace")
            if found := re.search(r"^Test project (.+)$", text, re.MULTILINE):
                return Path(found[1])
        return self.cwd / "".join(self._options.values("--test-dir")[-1:])

    def listing(self, plan: DrivenPlan) -> list[str]:
        return [f"ctest::{test['name']}" for test in self._listed()]

    def _listed(self) -> list[dict[str, Any]]:
        words = [self.argv[0], *self._without(f"{_REPORTS}|-Q|--quiet|-VV?|--verbose"), "--show-only=json-v1"]
        return list(first_json(answer(self.invocation, words, LISTING_S)).get("tests", ()))

    def moved_in(self, paths: CheckoutPaths, plan: DrivenPlan) -> Self:
        """CMake writes absolute paths, which would have the copy run the user's programs in the user's folders."""
        for folder, _, names in os.walk(paths.root):
            for name in names if "CTestTestfile.cmake" in names else ():
                if name.endswith((".cmake", ".tcl")) and not (file := Path(folder, name)).is_symlink():
                    file.write_bytes(os.fsencode(paths.moved(os.fsdecode(file.read_bytes()))))
        return replace(self, in_copy=True)

    def is_concurrent(self, tests: Collection[str]) -> bool:
        asked = any(word.startswith(("-j", "--parallel", "--preset")) for word in self.argv[1:])
        return asked or "CTEST_PARALLEL_LEVEL" in self.env

    def outside(self) -> list[Path]:
        return [self._folder]

    def command(self, tests: Sequence[str]) -> list[str]:
        repeats = self._options.only(_REPEATS)
        return [
            "ctest",
            *self._options.only(f"{_WHERE}|-j\\d+"),
            *(repeats if "until-fail" in "".join(repeats) else []),  # A retry would hide the failure.
            "--output-on-failure",
            "--no-tests=error",
            "-R",
            _pattern(tests),
        ]


def _add(parsed: ParsedRun, case: Element, how: str | None, retried: list[tuple[str, str]], code: str | None) -> None:
    outcome, failures = interpret(case)
    how = how or next((each.message for each in failures), "")
    attempts = retried or ([(case.findtext("system-out", ""), how)] if outcome == "failed" else [])
    errors = [_error(output, ending, code) for output, ending in attempts]
    parsed.add(f"ctest::{case.get('name', '')}", outcome, float(case.get("time") or 0), errors)


def _pattern(tests: Iterable[str]) -> str:
    return any_of(f"^{literal(rest_of(test))}$" for test in tests)


def _error(output: str, how: str, exit_code: str | None = None) -> Error:
    """An exit code that is not known differs from none."""
    status, label = exit_code and f"exit status {exit_code}", "" if how == "Failed" else how
    return Error(_TIME.sub("", plain(output)).strip(), exception=status, label=label, remark=status or "")


class _Records:
    """What the JUnit report leaves out: the order of the tests, the attempts that CTest retried, and exit codes.

    They are in the files that it writes in a build folder from now on.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "Testing"
        self._before = self._stamps()

    def _stamps(self) -> dict[Path, int]:
        return {file: file.stat().st_ctime_ns for file in self._folder.glob("*/*")}

    def _written(self, name: str) -> list[Path]:
        stamps = self._stamps().items()
        return [file for file, stamp in stamps if re.fullmatch(name, file.name) and self._before.get(file) != stamp]

    @cached_property
    def _attempts(self) -> dict[tuple[str, str], list[str | None]]:
        """By number and name, the output of each attempt, or None if it passed."""
        attempts = defaultdict(list)
        for log in self._written(r"Last(Test|DynamicAnalysis)(_.*)?\.log"):
            for number, name, output, result in _ATTEMPT.findall(log.read_text(encoding="utf-8", errors="replace")):
                attempts[number, name].append(output if result == "Fail" else None)
        return attempts

    def places(self) -> dict[str, int]:
        """By name, how many tests had ended before it."""
        return {name: place for place, (_, name) in enumerate(self._attempts)}

    def retried(self, console: str) -> dict[str, list[tuple[str, str]]]:
        """By name, the output of each first attempt that was retried, and how it ended, in the summary's words."""
        endings: dict[str, str] = {}
        for number, signal, fault, word in _ENDING.findall(console):
            endings.setdefault(number, signal.strip() or fault.upper() or word)
        found = defaultdict(list)
        for (number, name), (first, *later) in self._attempts.items():
            if later and first is not None:
                found[name].append((first, endings.get(number, "")))
        return found

    def exit_codes(self) -> dict[str, str]:
        """By name, those of the failed tests' last attempts. Only a dashboard run writes them."""
        codes = defaultdict(list)
        for file in self._written(r"Test\.xml"):
            *_, (root, _) = growing_tree(clean_chunks(file))
            for test in root.iterfind("Testing/Test[@Status='failed']"):
                if test.findtext("Results/*[@name='Exit Code']/Value") == "Failed":  # No signal, and no time limit.
                    codes[test.findtext("Name", "")].append(test.findtext("Results/*[@name='Exit Value']/Value", ""))
        return {name: ", ".join(sorted(set(own))) for name, own in codes.items()}


RUNNER = CTest
