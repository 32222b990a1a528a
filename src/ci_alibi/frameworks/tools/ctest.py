"""CTest. A test is `ctest::name`."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

from ci_alibi.frameworks.interface import Site
from ci_alibi.frameworks.tools.child import Child
from ci_alibi.frameworks.tools.results import Error, Results, plain
from ci_alibi.frameworks.tools.tool import LONGEST_FILTER, Options, Task, Tool, any_of, literal, rest_of
from ci_alibi.reports.results import interpret
from ci_alibi.reports.xmlstream import clean_chunks, growing_tree

_WHERE = "--test-dir|--preset|-C|--build-config"
_INCLUDE, _EXCLUDE = "-R|--tests-regex", "-E|--exclude-regex"
_REPORTS = "--output-junit|-O|--output-log"
_POSITIONS = "-I|--tests-information|-U|--union|--rerun-failed"
_REPEATS = "--repeat|--repeat-until-fail"
_WITH_VALUE = f"{_WHERE}|{_REPEATS}|{_INCLUDE}|{_EXCLUDE}|{_REPORTS}|-I|--tests-information|--timeout"
_OTHER_JOBS = re.compile(r"-[NSD]|-SP|--(show-only|script|dashboard|build-and-test|help|version|list-|print-|launch).*")
_VERDICT = re.compile(r"^\s*\d+ - (.+?) \(([^()]+)\)(?:\s.*)?$", re.MULTILINE)
_TIME = re.compile(r" \(\d+ ms(?: total)?\)")


class CTest(Tool):
    failing_status = 8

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
        skipped = [test for test in self.listing(task) if test in task.skip] if task.skip else []
        if skipped and len(unwanted := _pattern(skipped)) <= LONGEST_FILTER:
            words += ["-E", any_of([*self._options.values(_EXCLUDE)[-1:], unwanted])]
            for test in skipped:
                results.add(test, "skipped")
        if task.timeout and not self._options.values("--timeout"):
            words += ["--timeout", str(task.timeout)]
        child = Child(self)
        results.status = child.run([self.argv[0], *words, "--output-junit", str(report)])
        if not report.exists():
            results.trouble = child.output.strip()[-1000:] * bool(results.status)
            return results
        verdicts = dict(_VERDICT.findall(child.output.rpartition("The following tests FAILED:")[2]))
        *_, (root, _) = growing_tree(clean_chunks(report))
        for case in root.iter("testcase"):
            _add(results, case, verdicts)
        for path in own[-1:]:
            (target := self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(report, target)
        return results

    @cached_property
    def _folder(self) -> Path:
        """The build folder, from which CTest takes a report's path to start."""
        if self._options.values("--preset") and not self._options.values("--test-dir"):
            child = Child(self, quiet=True)
            child.run([self.argv[0], *self._options.only(_WHERE), "-N"])
            if found := re.search(r"^Test project (.+)$", child.output, re.MULTILINE):
                return Path(found[1])
        return self.cwd / "".join(self._options.values("--test-dir")[-1:])

    def listing(self, task: Task) -> list[str]:
        child = Child(self, quiet=True)
        child.run([self.argv[0], *self._without(f"{_REPORTS}|-Q|--quiet|-VV?|--verbose"), "--show-only=json-v1"])
        text = child.output
        found = json.JSONDecoder().raw_decode(text, text.index("{\n"))[0] if "{\n" in text else {"tests": []}
        return [f"ctest::{test['name']}" for test in found["tests"]]

    def move_in(self, site: Site) -> None:
        """CMake writes absolute paths, which would have the copy run the user's programs in the user's folders."""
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
        return [
            "ctest",
            *self._options.only(f"{_WHERE}|{_REPEATS}|-j\\d+"),
            "--output-on-failure",
            "--no-tests=error",
            "-R",
            _pattern(tests),
        ]


def _add(results: Results, case: Element, verdicts: dict[str, str]) -> None:
    name, (outcome, failures) = case.get("name", ""), interpret(case)
    how = verdicts.get(name) or next((each.message for each in failures), "")
    output = _TIME.sub("", plain(case.findtext("system-out", ""))).strip()
    errors = [Error(output, label="" if how == "Failed" else how)] if outcome == "failed" else []
    results.add(f"ctest::{name}", outcome, float(case.get("time") or 0), errors)


def _pattern(tests: Iterable[str]) -> str:
    return any_of(f"^{literal(rest_of(test))}$" for test in tests)


TOOL = CTest
