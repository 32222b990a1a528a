"""CTest. A test is `ctest::name`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import Element

from ci_alibi.reports.results import interpret
from ci_alibi.reports.xmlstream import clean_chunks, growing_tree
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.runners.tools.child import LISTING_S, Child, answer
from ci_alibi.runners.tools.ctestlog import Records, failure
from ci_alibi.runners.tools.results import Results, first_json
from ci_alibi.runners.tools.tool import LONGEST_FILTER, Options, Task, Tool, any_of, literal, rest_of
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


class CTest(Tool):
    failing_status = 8
    takes_order = True
    _in_copy = False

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

    def run(self, task: Task) -> Results:
        own = [] if task.rerun else self._options.values("--output-junit")
        report, results = task.folder / "ctest.xml", Results()
        words = self._without(f"--stop-on-failure|--output-junit{f'|{_REPORTS}' * task.rerun}")
        if task.tests is not None and len(chosen := _pattern(task.tests)) <= LONGEST_FILTER:
            words = [*self._without(f"--stop-on-failure|--no-tests|{_REPORTS}|{_POSITIONS}"), "-R", chosen or "^$"]
            words += ["--no-tests=ignore"]
        skipped = [test for test in self.listing(task) if test in task.skip] if task.skip else []
        if skipped and len(unwanted := _pattern(skipped)) <= LONGEST_FILTER:
            words += ["-E", any_of([*self._options.values(_EXCLUDE)[-1:], unwanted])]
            for test in skipped:
                results.add(test, "skipped")
        if task.timeout and not self._options.values("--timeout"):
            words += ["--timeout", str(task.timeout)]
        if task.first_order and len(task.tests or ()) > 1:
            self._keep_order(task)
        words += self._for_exit_codes()
        child, records = Child(self), Records(self._folder)
        results.status = child.run([self.argv[0], *words, "--output-junit", str(report)])
        if not report.exists():
            results.trouble = child.output.strip()[-1000:] * bool(results.status)
            return results
        verdicts = dict(_VERDICT.findall(child.output.rpartition("The following tests FAILED:")[2]))
        *_, (root, _) = growing_tree(clean_chunks(report))
        retried, codes, places = records.retried(child.output), records.exit_codes(), records.places()
        for case in sorted(root.iter("testcase"), key=lambda case: places.get(case.get("name", ""), -1)):
            name = case.get("name", "")
            _add(results, case, verdicts.get(name), retried.pop(name, []), codes.get(name))
        for path in own[-1:]:
            (target := self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(report, target)
        return results

    def _for_exit_codes(self) -> list[str]:
        """Only a dashboard run records them. That would change the user's build folder and log, so reruns alone are."""
        if any(map(_OWN_MODE.fullmatch, self.argv[1:])) or not self._add_to_tests(_AS_OUTSIDE_A_DASHBOARD):
            return []
        return ["--test-dir", str(self._folder), "-T", "Test", "--no-compress-output"]

    def _keep_order(self, task: Task) -> None:
        """CTest shuffles by giving each test a random cost, which its listing shows. Dependencies come before costs."""
        listed = self._listed() if self._options.values("--schedule-random|--preset") else []
        if not (listed and all(any(each["name"] == "COST" for each in test.get("properties", ())) for test in listed)):
            return
        known = {f"ctest::{test['name']}" for test in listed} - set(task.skip)
        names = [f"[==[{rest_of(test)}]==]" for test in task.tests or () if test in known]
        chain = (f"\nset_tests_properties({later} PROPERTIES DEPENDS {earlier})" for earlier, later in pairwise(names))
        if not self._add_to_tests("".join(chain)):
            raise AlibiError("CTest's random order can be replayed only in a build folder inside the checkout.")

    def _add_to_tests(self, commands: str) -> bool:
        """False if the list of tests is not a copy's."""
        file = self._folder.resolve() / "CTestTestfile.cmake"
        if ours := self._in_copy and file.is_file() and file.resolve().is_relative_to(self.root.resolve()):
            file.write_bytes(file.read_bytes() + commands.encode())
        return ours

    @cached_property
    def _folder(self) -> Path:
        """The build folder, from which CTest takes a report's path to start."""
        if self._options.values("--preset") and not self._options.values("--test-dir"):
            with TemporaryDirectory() as scratch:  # A preset can silence the output, but not the log.
                (log := Path(scratch, "log")).touch()
                answer(self, [self.argv[0], *self._options.only(_WHERE), "-N", "-O", str(log)], LISTING_S)
                text = log.read_text(encoding="utf-8", errors="replace")
            if found := re.search(r"^Test project (.+)$", text, re.MULTILINE):
                return Path(found[1])
        return self.cwd / "".join(self._options.values("--test-dir")[-1:])

    def listing(self, task: Task) -> list[str]:
        return [f"ctest::{test['name']}" for test in self._listed()]

    def _listed(self) -> list[dict[str, Any]]:
        words = [self.argv[0], *self._without(f"{_REPORTS}|-Q|--quiet|-VV?|--verbose"), "--show-only=json-v1"]
        return list(first_json(answer(self, words, LISTING_S)).get("tests", ()))

    def move_in(self, site: CheckoutPaths) -> None:
        """CMake writes absolute paths, which would have the copy run the user's programs in the user's folders."""
        self._in_copy = True
        for folder, _, names in os.walk(site.root):
            for name in names if "CTestTestfile.cmake" in names else ():
                if name.endswith((".cmake", ".tcl")) and not (file := Path(folder, name)).is_symlink():
                    file.write_bytes(os.fsencode(site.moved(os.fsdecode(file.read_bytes()))))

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


def _add(results: Results, case: Element, how: str | None, retried: list[tuple[str, str]], code: str | None) -> None:
    outcome, failures = interpret(case)
    how = how or next((each.message for each in failures), "")
    attempts = retried or [(case.findtext("system-out", ""), how)] * (outcome == "failed")
    errors = [failure(output, ending, code) for output, ending in attempts]
    results.add(f"ctest::{case.get('name', '')}", outcome, float(case.get("time") or 0), errors)


def _pattern(tests: Iterable[str]) -> str:
    return any_of(f"^{literal(rest_of(test))}$" for test in tests)


TOOL = CTest
