"""Follows the events of `go test -json`, and shows them as `go test` would have."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from typing import Any

from ci_alibi.runners.tools.child import HUNG, LineChild, end
from ci_alibi.runners.tools.results import Error, Results, plain
from ci_alibi.runners.tools.tool import Tool, rest_of, unit_of

_FRAMING = re.compile(r"^(=== [A-Z]+ .*| *--- (PASS|FAIL|SKIP): .*|PASS|(FAIL|ok )(\s.*)?|coverage: .*)(\n|\Z)", re.M)
_SAID_AT = re.compile(r"^\s+(\S+\.go):(\d+): ?", re.MULTILINE)
_DEATH = re.compile(r"^(panic|fatal error): .*", re.MULTILINE)
_FRAME = re.compile(r"^\t(.+\.go):(\d+)", re.MULTILINE)
_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}


class GoStream(LineChild):
    def __init__(self, tool: Tool, results: Results, folders: dict[str, str], *, as_json: bool, verbose: bool) -> None:
        super().__init__(tool)
        self._results = results
        self._folders = folders
        self._as_json = as_json
        self._verbose = verbose
        self._said: dict[str, list[str]] = defaultdict(list)
        """By test, by package, and by what failed to build."""
        self._running: dict[str, None] = {}
        self._ended: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        self._steps = 0
        self._unbuilt: list[str] = []
        self.crashed: list[str] = []
        """Packages whose process died inside a test."""

    def line(self, line: bytes) -> None:
        event = json.loads(line) if line.startswith((b'{"Time"', b'{"ImportPath"')) else {}
        if self._as_json or not event:
            self.show(1, line)
        if unbuilt := re.fullmatch(rb"FAIL\s+(\S+) \[\w+ failed\]\s*", line):
            self._unbuilt.append(unbuilt[1].decode())
        action, package = event.get("Action"), event.get("Package") or event.get("ImportPath", "")
        name = f"{package}::{event['Test']}" if event.get("Test") else package
        if "Output" in event:
            self._said[name].append(text := event["Output"])
            if self._verbose or (name == package and not text.startswith(("PASS\n", "coverage: "))):
                self._tell(text)
            return
        self._steps += 1
        if action in ("run", "cont"):
            self._running[name] = None
        elif name != package:
            self._running.pop(name, None)
            self._test_paused_or_ended(name, event)
        elif action in _OUTCOMES:
            self._package_ended(package, event)

    def _tell(self, text: str) -> None:
        if not self._as_json:
            self.show(1, text.encode("utf-8", "replace"))

    def _test_paused_or_ended(self, name: str, event: dict[str, Any]) -> None:
        ended = self._ended[unit_of(name)]
        if event["Action"] in _OUTCOMES and ended.get(name, {}).get("Action") != "fail":
            ended[name] = event
        if event["Action"] == "fail":
            self._tell_of(name)
        elif event["Action"] != "pause" and ended.get(name) is event:
            self._said.pop(name, None)

    def _tell_of(self, name: str) -> None:
        if not self._verbose:
            lines = [text for text in self._said[name] if not text.startswith("=== ")]
            self._tell("".join(sorted(lines, key=lambda text: not text.lstrip().startswith("--- FAIL"))))

    def _package_ended(self, package: str, event: dict[str, Any]) -> None:
        ended = self._ended.pop(package, {})
        failed = [name for name, each in ended.items() if each["Action"] == "fail"]
        running = [name for name in list(self._running) if unit_of(name) == package]
        for name in running:
            del self._running[name]
            self._tell_of(name)
        texts = {name: self._text(name) for name in [*failed, *running, package]}
        # A panic is printed after the tests above it have been failed, so it is filed under the outermost.
        dead = next(
            (name for name in reversed(texts) if "\ngoroutine " in texts[name] and _DEATH.search(texts[name])), ""
        )
        death = ""
        if dead and event["Action"] == "fail" and (running or dead in failed[-1:]):
            at = next(_DEATH.finditer(texts[dead])).start()
            texts[dead], death = texts[dead][:at], texts[dead][at:]
        crashers = _leaves(running) if dead not in failed or not death else _last_chain(failed)[:1]
        crashers *= event["Action"] == "fail"
        parents = ancestors([*failed, *crashers])
        for name, each in ended.items():
            own = each["Action"] == "fail" and name not in crashers and (texts[name] or name not in parents)
            outcome = "failed" if own else "skipped" if each["Action"] == "skip" else "passed"
            seconds = 0.0 if "/" in rest_of(name) else each.get("Elapsed", 0.0)
            self._results.add(name, outcome, seconds, [self._error(package, texts[name])] if own else [])
        for name in crashers:
            self._results.add(name, "failed", errors=[self._crash(package, texts[name], death)])
        self.crashed += [package] * bool(crashers)
        self._results.group(package)
        if event["Action"] == "fail" and not crashers and (not failed or dead == package):
            self._fail_package(package, event, texts[package])

    def _fail_package(self, package: str, event: dict[str, Any], text: str) -> None:
        if built := event.get("FailedBuild"):
            text = self._text(built)
        elif not text:
            self._unbuilt.append(package)
            return
        frames = [(str(self._tool.cwd / file), int(line)) for file, line in re.findall(r"(?m)^(\S+\.go):(\d+):", text)]
        self._results.group(package, [Error(text.partition("\ngoroutine ")[0], "collect", frames=frames[:1])])

    def finish(self) -> None:
        """Before Go 1.24 the compiler's errors are no events, and a package that failed to build may have none."""
        if self._ended or self._running:
            self._results.finished = False
        for package in self._unbuilt:
            self._results.group(package, [Error(self.output.strip(), "collect")])
        if self._results.status and not self._results.failed:
            self._results.trouble = self.output.strip()[-1000:]

    def _text(self, name: str) -> str:
        return _FRAMING.sub("", plain("".join(self._said.get(name, ())))).rstrip()

    def _error(self, package: str, text: str) -> Error:
        folder = self._folders.get(package, "")
        frames = [(os.path.join(folder, file), int(line)) for file, line in _SAID_AT.findall(text)]
        return Error(_SAID_AT.sub("", text).strip(), frames=frames)

    def _crash(self, package: str, text: str, death: str) -> Error:
        before = self._error(package, text).message
        if self.hung or death.startswith("panic: test timed out"):
            return Error(f"{before}\n{HUNG}".strip() if death else before, "crash", label="" if death else HUNG)
        if not death:
            return Error(before, "crash", label="The process ended inside the test.")
        title, _, trace = death.partition("\ngoroutine ")
        frames = [(file, int(line)) for file, line in reversed(_FRAME.findall(trace.partition("\n\n")[0]))]
        title = re.sub(r" (pc|addr)=0x\w+", "", title)
        return Error(f"{before}\n{title}".strip(), "crash", frames=frames)

    def progress(self) -> object:
        return self._steps if self._running else None

    def stop(self, pid: int) -> None:
        names = {re.sub(r"/v\d+$", "", unit_of(name)).rpartition("/")[2] for name in list(self._running)}
        end(pid, only_children=[f"{os.sep}{name}.test{suffix}" for name in names for suffix in ("", ".exe")])


def ancestors(tests: list[str]) -> set[str]:
    """A subtest's own name can hold a slash, so not all of these are tests."""
    return {test.rsplit("/", up)[0] for test in tests for up in range(1, rest_of(test).count("/") + 1)}


def _leaves(names: list[str]) -> list[str]:
    return [name for name in names if not any(other.startswith(f"{name}/") for other in names)]


def _last_chain(failed: list[str]) -> list[str]:
    """The tests that a panic failed on its way out, innermost first."""
    chain = failed[-1:]
    for name in reversed(failed[:-1]):
        if not name.startswith(f"{chain[0]}/"):
            break
        chain.insert(0, name)
    return chain
