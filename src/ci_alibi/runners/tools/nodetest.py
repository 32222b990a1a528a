"""`node --test`."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from ci_alibi.runners.tools.child import ANSWER_S, HUNG, Child, answer, end
from ci_alibi.runners.tools.javascript import NODE_VALUES, SCRIPTS, JavaScript, error, json_lines
from ci_alibi.runners.tools.results import Results
from ci_alibi.runners.tools.tool import LONGEST_FILTER, Options, Task, any_of, literal, rest_of

_REPORTERS = "--test-reporter(-destination)?"
_COVERAGE = "--experimental-test-coverage|--test-coverage-.*"
_WITH_VALUE = (
    f"{NODE_VALUES}|{_REPORTERS}|--test-(name-pattern|skip-pattern|concurrency|shard|timeout|isolation|global-setup"
    "|coverage-.*|rerun-failures|random-seed)|--experimental-test-isolation"
)
_SPEC_IS_DEFAULT = 23


class NodeTest(JavaScript):
    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        own = Options.parse(argv[1:], _WITH_VALUE)
        leading = takewhile(lambda word: word not in own.others, argv[1:])
        return "--test" in leading and not own.values("--watch.*")

    @cached_property
    def _options(self) -> Options:
        own = Options.parse(self.argv[1:], _WITH_VALUE)
        if own.values("--test-randomize") and not own.values("--test-random-seed"):
            own.given.append([f"--test-random-seed={self.seed}"])
        return own

    def run(self, task: Task) -> Results:
        own = self._options
        if not task.units:
            flags = own.without(f"{_REPORTERS}|--test-rerun-failures") if task.rerun else self._shown()
            return self._once(task, [*flags, *own.others])
        flags = own.without(f"{_REPORTERS}|{_COVERAGE}|--test-(shard|rerun-failures)")
        bare = Options.parse(flags, _WITH_VALUE).without("--test-name-pattern")
        tests, files = task.tests or (), self.files(task)
        files = [re.sub(r"[][*?{}()!+@]", r"[\g<0>]", file) for file in files] if self._version > 20 else files
        named = _named(rest_of(test).rpartition("::")[2] for test in tests)
        chosen = flags if task.whole or len(named[0]) > LONGEST_FILTER else [*bare, *named]
        results = self._once(task, [*chosen, *files]) if files else Results()
        # A subtest runs only with the test around it, and a test that a helper defines is filed under the helper.
        lost = [test for test in tests if test not in results.tests or results.tests[test].outcome == "skipped"]
        if lost and not any(results.groups.values()) and results.finished:
            starts = (rest_of(test).split("::") for test in lost)
            named = _named("::".join(parts[:count]) for parts in starts for count in range(1, len(parts) + 1))
            nested = not task.whole and all(any(name.startswith(f"{unit}::") for name in lost) for unit in task.units)
            for where in [files] * bool(nested and files) + [own.others] * self._by_helper(results, task):
                again = self._once(task, [*bare, *named, *where]) if len(named[0]) <= LONGEST_FILTER else Results()
                results.tests |= {test: again.tests[test] for test in lost if test in again.tests}
        return results

    def _by_helper(self, results: Results, task: Task) -> bool:
        return any(not any(test.startswith(f"{unit}::") for test in results.tests) for unit in task.units)

    def _shown(self) -> list[str]:
        """The user's options, with the reporter that Node would have used had it not been given ours."""
        own, words = self._options, self._options.without("")
        if not (own.values("--test-reporter") or "--test-reporter" in self.env.get("NODE_OPTIONS", "")):
            words += [f"--test-reporter={'spec' if os.isatty(1) or self._version >= _SPEC_IS_DEFAULT else 'tap'}"]
        if not own.values("--test-reporter-destination") and "-destination" not in self.env.get("NODE_OPTIONS", ""):
            words.insert(0, "--test-reporter-destination=stdout")
        return words

    @cached_property
    def _version(self) -> int:
        found = re.search(r"^v(\d+)\.", answer(self, [self.argv[0], "--version"], ANSWER_S), re.MULTILINE)
        return int(found[1]) if found else 0

    def _once(self, task: Task, words: list[str]) -> Results:
        report = task.folder / "node.jsonl"
        report.unlink(missing_ok=True)
        ours = [f"--test-reporter={(SCRIPTS / 'node-reporter.mjs').as_uri()}", f"--test-reporter-destination={report}"]
        at = len(words) - len(Options.parse(words, _WITH_VALUE).others)
        child = _Watched(self, report)
        results = Results(child.run([self.argv[0], *words[:at], *ours, *words[at:]], task.timeout), finished=False)
        _Events(self, results, hung=child.hung).read(list(json_lines(report)))
        return results

    def command(self, tests: Sequence[str]) -> list[str]:
        own = self._options.without(f"{_REPORTERS}|{_COVERAGE}|--test-(shard|name-pattern|rerun-failures)")
        # The outermost title too, without which a subtest would not run.
        titles = [part for test in tests if (name := rest_of(test)) for part in name.split("::")]
        return ["node", *own, *(_named(titles) if titles else []), *self.typed_files(tests)]


def _named(titles: Any) -> list[str]:
    return [f"--test-name-pattern={any_of(f'^{literal(title)}$' for title in titles) or '(?!)'}"]


class _Watched(Child):
    def __init__(self, tool: NodeTest, report: Path) -> None:
        super().__init__(tool)
        self._report = report

    def progress(self) -> object:
        return self._report.stat().st_size if self._report.exists() else None

    def stop(self, pid: int) -> None:
        end(pid, only_children=[""])


class _Events:
    def __init__(self, tool: NodeTest, results: Results, *, hung: bool) -> None:
        self._tool = tool
        self._results = results
        self._hung = hung
        self._path: list[str] = []
        self._unfinished: dict[str, int] = defaultdict(int)
        self._stderr: dict[str, str] = defaultdict(str)
        self._ends: dict[str, dict[str, Any]] = {}

    def read(self, events: list[dict[str, Any]]) -> None:
        for event in events:
            kind, file = event["type"], self._tool.name_of(event.get("file", ""))
            if kind == "stderr":
                self._stderr[file] += event["message"]
            elif kind == "diagnostic" and re.match("(Error|Warning): ", event["message"]):
                self._results.trouble = event["message"]
            elif kind == "end":
                self._results.finished = True
            elif "name" in event and not event["nesting"] and self._tool.name_of(event["name"]) == file:
                self._about_file(kind, file, event)
            elif "name" in event:
                self._test(kind, file, event)
        for file, event in self._ends.items():
            self._file_ended(file, event.get("error"))

    def _about_file(self, kind: str, file: str, event: dict[str, Any]) -> None:
        if kind == "fail" and event["error"]["type"] == "hookFailed":
            self._results.group(file, [error(event["error"]["text"], "teardown")])
        elif kind in ("complete", "pass", "fail") and event.get("error", {}).get("type") != "hookFailed":
            self._ends[file] = event

    def _test(self, kind: str, file: str, event: dict[str, Any]) -> None:
        depth, failure = event["nesting"], event.get("error", {})
        if kind in ("enqueue", "complete"):
            self._unfinished[file] += (1 if kind == "enqueue" else -1) * (depth == 0)
        elif kind == "start":
            self._path[depth + 1 if depth else 0 :] = [event["name"]] if depth else [file, event["name"]]
        elif kind in ("pass", "fail"):
            name = "::".join(self._path[: depth + 2])
            own = failure and failure["type"] != "subtestsFailed" and not event["skip"]
            errors = [error(failure["text"], exception=failure.get("name"))] if own else []
            if event["suite"]:
                self._results.group(name, errors)
            else:
                outcome = "failed" if errors else "skipped" if event["skip"] else "passed"
                self._results.add(name, outcome, event["seconds"], errors)

    def _file_ended(self, file: str, failure: dict[str, Any] | None) -> None:
        """Node blames a file's death on any test of it that had failed by then."""
        errors = []
        if failure and (self._unfinished[file] > 0 or failure.get("signal") or failure.get("exitCode", 1) != 1):
            how = failure.get("signal") or f"exit status {failure.get('exitCode')}"
            label = HUNG if self._hung else f"The process ended before its tests did, with {how}."
            errors = [error(self._stderr[file], "crash", label=label)]
        elif failure and failure["type"] != "subtestsFailed":
            errors = [error(self._stderr[file], "collect", label="The file failed outside its tests.")]
        elif failure and re.search(r"(?m)^Node\.js v\d", self._stderr[file]):  # How an uncaught error's report ends.
            errors = [error(self._stderr[file], "teardown", label="The process threw as it exited.")]
        self._results.group(file, errors)


TOOL = NodeTest
