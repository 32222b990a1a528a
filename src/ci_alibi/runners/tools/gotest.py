"""`go test`. A test is `import/path::TestName/subtest`."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ci_alibi.runners.tools.child import ANSWER_S, LISTING_S, answer
from ci_alibi.runners.tools.gostream import GoStream, ancestors
from ci_alibi.runners.tools.results import Results, first_json
from ci_alibi.runners.tools.tool import LONGEST_FILTER, Options, Task, Tool, any_of, literal, rest_of, unit_of
from ci_alibi.system.errors import AlibiError

_BUILD = (
    "--?(C|asmflags|buildmode|compiler|gccgoflags|gcflags|installsuffix|ldflags|mod|modfile|overlay|pgo|tags|toolexec)"
)
_REPORTS = "--?(o|outputdir|(cover|block|cpu|mem|mutex)profile|trace)"
_SHUFFLE = r"--?(test\.)?shuffle"
_WITH_VALUE = (
    f"{_BUILD}|{_REPORTS}|--?(p|pkgdir|exec|vet|bench|benchtime|count|covermode|coverpkg|cpu|fuzz|fuzztime|list|parallel"
    "|run|shuffle|skip|timeout|blockprofilerate|memprofilerate|mutexprofilefraction)"
)
_MOST_CRASHES = 20


class GoTest(Tool):
    replays_units = True

    @classmethod
    def recognises(cls, argv: Sequence[str]) -> bool:
        other_job = any(re.fullmatch("--?(c|n|h|help|list|fuzz|bench)(=.*)?", word) for word in argv)
        return argv[1:2] == ["test"] and not other_job

    @cached_property
    def _words(self) -> tuple[Options, list[str]]:
        """Go's own options with the packages, and what goes to the test binary."""
        words = self.argv[2:]
        cut = next((at for at, word in enumerate(words) if word in ("-args", "--args")), len(words))
        for at in range(1, cut):  # After the packages, a word that follows an unknown option is that option's value.
            before = Options.parse(words[:at], _WITH_VALUE)
            if before.others and words[at - 1].startswith("-") and before.given[-1] == [words[at - 1]]:
                cut = min(cut, cut if words[at].startswith("-") else at - 1)
        own = Options.parse(words[:cut], _WITH_VALUE)
        usual = Options.parse(self.env.get("GOFLAGS", "").split(), "")
        if [*usual.values(_SHUFFLE), *own.values(_SHUFFLE)][-1:] == ["on"]:
            own.given.append([f"-shuffle={self.seed}"])  # The last one counts.
        return own, [re.sub(r"^(--?test\.shuffle=)on$", rf"\g<1>{self.seed}", word) for word in words[cut:]]

    def run(self, task: Task) -> Results:
        options, results = self._words[0], Results()
        self.env |= task.extra
        folders = self._folders(task.units or options.others)
        packages = [unit for unit in task.units if unit in folders] if task.units else options.others
        if task.units and not packages:
            return results
        flags = options.without(f"--?(json|failfast){f'|{_REPORTS}' * task.rerun}")
        uncached = [] if options.values("--?count") else ["-count=1"]  # A cached pass is no run.
        flags += uncached * task.rerun
        if task.tests is not None and not task.whole and len(chosen := _pattern(task.tests)) <= LONGEST_FILTER:
            flags += [f"-run={chosen or '^$'}"]
        skipped = self._skippable(task) if task.skip else []
        excused = [test for test in task.expected if rest_of(test) and _has_main(folders.get(unit_of(test)))]
        left_out = [*skipped, *excused]
        stream = self._stream(task, results, folders, [*flags, *self._skipping(left_out), *packages])
        for test in left_out:
            results.add(test, "skipped")
        status, crashed = results.status, stream.crashed
        for package in crashed:
            self._resume(task, results, folders, [*flags, *uncached], package, left_out)
        results.status = status
        failing = dict.fromkeys(unit_of(test) for test, result in results.tests.items() if result.errors)
        for package in (package for package in failing if _has_main(folders.get(package))):
            results.gates.append(f"TestMain in {package}")
            if not results.groups.get(package):  # It has not been seen to pass.
                results.groups.pop(package, None)
        return results

    def _resume(
        self, task: Task, results: Results, folders: dict[str, str], flags: list[str], package: str, skipped: list[str]
    ) -> None:
        """A panic ends its package's process, and would hide every later test."""
        flags = Options.parse(flags, _WITH_VALUE).without(_REPORTS)
        for _ in range(_MOST_CRASHES):
            ran = [test for test in results.tests if unit_of(test) == package]
            crashers = [test for test in ran if any(each.phase == "crash" for each in results.tests[test].errors)]
            parents = ancestors(crashers)
            done = [t for t in ran if t not in parents and ("/" not in rest_of(t) or t.rpartition("/")[0] in parents)]
            words = [*flags, *self._skipping([*skipped, *done]), package]
            if len(_pattern(done)) > LONGEST_FILTER:
                break
            if not self._stream(task, results, folders, words).crashed:
                return
        results.trouble = f"The tests of {package} could not be run to their end after a crash."

    def _stream(self, task: Task, results: Results, folders: dict[str, str], words: list[str]) -> GoStream:
        options, tail = self._words
        wanted = [value != "false" for value in options.values("--?json")], options.values("--?v")
        stream = GoStream(self, results, folders, as_json=any(wanted[0]), verbose=bool(wanted[1]))
        first = options.only("--?C")  # It has to come first.
        words = [word for word in words if word not in first]
        results.status = stream.run([self.argv[0], "test", *first, "-json", *words, *tail], task.timeout)
        stream.finish()
        return stream

    def _skipping(self, tests: Collection[str]) -> list[str]:
        own = self._words[0].values("--?skip")[-1:]
        return [f"-skip={any_of([*own, _pattern(tests)])}"] if tests else []

    def _skippable(self, task: Task) -> list[str]:
        """`-skip` applies to every package, so a name can go only if it is disabled in each one that has it."""
        owners = defaultdict(list)
        for test in self._listed:
            owners[rest_of(test)].append(test)
        tests = [test for same in owners.values() if all(each in task.skip for each in same) for test in same]
        return tests if len(_pattern(tests)) <= LONGEST_FILTER else []

    def listing(self, task: Task) -> list[str]:
        return self._listed

    @cached_property
    def _listed(self) -> list[str]:
        options, tail = self._words
        flags = options.without(f"--?(json|run)|{_REPORTS}")
        output = answer(self, [self.argv[0], "test", *flags, "-json", "-list=.", *options.others, *tail], LISTING_S)
        events = [json.loads(line) for line in output.split("\n") if line.startswith('{"Time"')]
        names = [(event.get("Package"), event.get("Output", "").strip()) for event in events]
        return [f"{package}::{name}" for package, name in names if re.fullmatch(r"(Test|Example|Fuzz)\w*", name)]

    def _folders(self, packages: Sequence[str]) -> dict[str, str]:
        """Where each package that exists is."""
        words = [self.argv[0], "list", *self._words[0].only(_BUILD), "-e", "-f={{.ImportPath}}\t{{.Dir}}", *packages]
        return dict(re.findall(r"^(\S+)\t(.+)$", answer(self, words, LISTING_S), re.MULTILINE))

    def facts(self, tests: Sequence[str]) -> dict[str, Any]:
        if isinstance(self._caches, AlibiError):
            raise self._caches
        return self._caches

    @cached_property
    def _caches(self) -> dict[str, Any] | AlibiError:
        """Reruns are kept from the first run's caches. Go's are keyed by content, and take minutes to fill."""
        try:
            return first_json(answer(self, [self.argv[0], "env", "-json", "GOCACHE", "GOMODCACHE", "GOPATH"], ANSWER_S))
        except AlibiError as error:
            return error  # Kept, so that no later rerun waits as well.

    def builds(self, name: str) -> bool:
        return name.endswith(".go") or name.rpartition("/")[2] in ("go.mod", "go.sum")

    def command(self, tests: Sequence[str]) -> list[str]:
        options, tail = self._words
        chosen = ["-run", _pattern(tests) or "."]
        packages = dict.fromkeys(map(unit_of, tests))
        own = [*options.only(f"{_BUILD}|--?(race|short|cpu)"), *(options.only("--?count") or ["-count=1"])]
        own += [f"-shuffle={value}" for value in options.values(_SHUFFLE)[-1:] if len(tests) > 1]
        return ["go", "test", *own, *chosen, *packages, *tail]


def _has_main(folder: str | None) -> bool:
    """A TestMain can fail its package after the tests, as a check for leaked goroutines does, if they all pass."""
    return bool(folder and any(b"func TestMain(" in file.read_bytes() for file in Path(folder).glob("*_test.go")))


def _pattern(tests: Iterable[str]) -> str:
    """Go splits a pattern at each `|`, then at each `/`, and matches the parts level by level."""
    names = [name for name in map(rest_of, tests) if name]
    parents = {name.rsplit("/", up)[0] for name in names for up in range(1, name.count("/") + 1)}
    return any_of("/".join(f"^{literal(part)}$" for part in name.split("/")) for name in names if name not in parents)


TOOL = GoTest
