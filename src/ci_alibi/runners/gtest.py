"""A GoogleTest binary. A test is `Suite::Name`."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ci_alibi.runners.child import HUNG, LISTING_S, LineChild, answer, plain
from ci_alibi.runners.driven import DrivenPlan, DrivenRunner, Error, ParsedRun
from ci_alibi.runners.interface import Invocation
from ci_alibi.runners.options import LONGEST_FILTER, Options
from ci_alibi.verdict.rest_of_run import status_in_words

_MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# The second is in a binary that links GoogleTest as a shared library.
_MARKS = (b"GTEST_SHARD_STATUS_FILE", b"MakeAndRegisterTestInfo")
_RUN = re.compile(r"\[ RUN      \] (\S+)$")
_END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)(?:, where .*?)?(?: \((\d+) ms\))?$")
_FAILURE = re.compile(r"^(?:(.+):(\d+)|unknown file): Failure$|^(.+)\((\d+)\): error: ", re.MULTILINE)
_OUTSIDE = re.compile(r": Failure$|\): error: |ERROR: \w+Sanitizer|WARNING: ThreadSanitizer|Failed to mark")
_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_MOST_CRASHES = 20


class GoogleTest(DrivenRunner):
    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        if {"--gtest_list_tests", "--help", "-h"} & set(argv):
            return False
        with (
            suppress(OSError, ValueError),
            open(argv[0], "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return content[:4].startswith(_MAGIC) and any(content.find(mark) >= 0 for mark in _MARKS)
        return False

    def run(self, plan: DrivenPlan) -> ParsedRun:
        runner = self
        if plan.tests is not None:
            runner = self.started_with(env={name: value for name, value in self.env.items() if "SHARD" not in name})
        return runner._run(plan)

    def _run(self, plan: DrivenPlan) -> ParsedRun:
        parsed, own = ParsedRun(), Options.parse(self.argv[1:], "").values("--gtest_filter")
        wanted, _, unwanted = (own[-1] if own else self.env.get("GTEST_FILTER", "*")).partition("-")
        if plan.tests is not None:
            # When it shuffles or repeats, any test may come before another, so a replay runs them all.
            whole = not plan.alone and (self._sets("shuffle") or self._sets("repeat"))
            if not whole and len(chosen := _pattern(plan.tests)) <= LONGEST_FILTER:
                wanted = chosen or "."
        skipped = [test for test in self.listing(plan) if test in plan.skip] if plan.skip else []
        for test in skipped if len(_pattern(skipped)) <= LONGEST_FILTER else ():
            parsed.add(test, "skipped")
        for crashes in range(_MOST_CRASHES):  # A crash would hide every later test.
            done = _pattern(parsed.tests)
            if len(done) > LONGEST_FILTER:
                break
            flags = [f"--gtest_filter={wanted or '*'}-{unwanted}:{done}"] if done or plan.tests is not None else []
            if plan.rerun or crashes:
                flags.append("--gtest_output=")
            flags += [f"--gtest_{flag}=0" for flag in ("brief", "fail_fast") if self._sets(flag)]
            stream = _Stream(self.invocation, parsed)
            status = stream.run([*self.argv, *flags, *self._seed], plan.timeout)
            if not stream.running:
                parsed.status = status or int(parsed.failed)
                parsed.finished = stream.finished
                return parsed
            label = HUNG if stream.hung else f"The process ended inside the test, with {status_in_words(status)}."
            parsed.add(stream.running, "failed", errors=[Error("".join(stream.said).strip(), "crash", label=label)])
        return ParsedRun(1, parsed.tests, trouble="The tests could not be run to their end after a crash.")

    def _sets(self, flag: str) -> bool:
        return f"GTEST_{flag.upper()}" in self.env or any(word.startswith(f"--gtest_{flag}") for word in self.argv)

    @property
    def _seed(self) -> list[str]:
        """To GoogleTest, a seed of 0 means the clock."""
        given = Options.parse(self.argv[1:], "").values("--gtest_random_seed")
        is_drawn = self._sets("shuffle") and [self.env.get("GTEST_RANDOM_SEED", "0"), *given][-1] == "0"
        return [f"--gtest_random_seed={self.seed}"] if is_drawn else []

    def listing(self, plan: DrivenPlan) -> list[str]:
        suite, tests = "", []
        output = answer(self.invocation, [*self.argv, "--gtest_list_tests", "--gtest_output="], LISTING_S)
        for indent, name in re.findall(r"^(  )?(\S+)(?:  #.*)?$", output, re.MULTILINE):
            if not indent:
                suite = name.removesuffix(".") if name.endswith(".") else ""
            elif suite and not re.search(r"(^|/|::)DISABLED_", f"{suite}::{name}"):
                tests.append(f"{suite}::{name}")
        return tests

    def outside(self) -> list[Path]:
        return [(self.cwd / self.argv[0]).parent]

    def command(self, tests: Sequence[str]) -> list[str]:
        own = [
            word
            for word in self.argv[1:]
            if not re.match("--gtest_(filter|output|repeat|shuffle|brief|fail_fast)", word)
        ]
        own += ["--gtest_shuffle", *self._seed] if len(tests) > 1 and self._sets("shuffle") else []
        return [f"./{self.near(self.cwd / self.argv[0])}", *own, f"--gtest_filter={_pattern(tests)}"]


class _Stream(LineChild):
    """GoogleTest writes its report at the end, so only its output can name a test that crashes."""

    def __init__(self, invocation: Invocation, parsed: ParsedRun) -> None:
        super().__init__(invocation, one_stream=True)
        self._parsed = parsed
        self.running = ""
        self.said: list[str] = []
        self.finished = False

    def line(self, line: bytes) -> None:
        self.show(1, line)
        text = plain(line.decode("utf-8", "replace"))
        if not self.running:
            if started := _RUN.search(text):
                self.running, self.said = started[1].replace(".", "::", 1), []
            elif _OUTSIDE.search(text):
                self._parsed.trouble = f"Outside any test: {text.strip()}"
            self.finished = not started and (self.finished or bool(re.search(r"\[=+\] \d+ tests? from .* ran", text)))
        elif (ended := _END.search(text)) and ended[2].replace(".", "::", 1) == self.running:
            errors = self._errors() if ended[1] == "FAILED" else []
            self._parsed.add(self.running, _OUTCOMES[ended[1]], int(ended[3] or 0) / 1000, errors)
            self.running = ""
        else:
            self.said.append(text)

    def _errors(self) -> list[Error]:
        text = "".join(self.said)
        found = list(_FAILURE.finditer(text))
        errors = []
        for this, following in zip(found, [*found[1:], None], strict=False):
            file, line = this[1] or this[3], this[2] or this[4]
            message = text[this.end() : following.start() if following else None].strip()
            errors.append(Error(message, frames=[(str(self._invocation.cwd / file), int(line))] if file else []))
        return errors or [Error(text.strip())]

    def progress(self) -> object:
        return self.running or None


def _pattern(tests: Iterable[str]) -> str:
    """Names are C++ identifiers and slashes, so none holds a wildcard or a separator."""
    return ":".join(test.replace("::", ".") for test in tests)


RUNNER = GoogleTest
