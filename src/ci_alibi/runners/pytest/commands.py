"""Writes the command with which a person reproduces a failure."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ci_alibi.runners.pytest.invocation import Invocation

# Options that concern the whole run, or would trip over a run of one test.
_WITH_VALUE = (
    "-n|--numprocesses|--dist|--maxfail|--junit-?xml|--html|--report-log|--basetemp|--durations|--reruns"
    "|--randomly-seed|--random-order-seed|--random-order-bucket|--splits|--group|--shard-id|--num-shards|--cov-report|--cov-fail-under|--cov-config"
)
_DROPPED = re.compile(
    rf"(?:{_WITH_VALUE})(?:=.*)?|-n\w+|-x|--exitfirst|--cov(?:[=-].*)?|--pyargs|--[lf]f|--sw|--random-order"
)
_TAKES_VALUE = re.compile(rf"{_WITH_VALUE}|--cov")
_BEFORE_NO_TARGET = ("-k", "-m", "-p", "-c", "--rootdir", "--confcutdir")


def reproduce(
    first: Invocation,
    targets: Sequence[str],
    tests: Sequence[tuple[str, Path]],
    home: Path,
    variables: Mapping[str, str],
    times: int,
) -> str:
    def relative(path: str | Path, start: str | Path = first.cwd) -> str:
        return Path(os.path.relpath(path, start)).as_posix()

    def shortened(word: str) -> str:
        return re.sub(rf"{re.escape(str(home))}(?=[\\/:]|$)", lambda _: relative(home), word)

    options = list(map(shortened, _options(first.args, targets)))
    flags = [flag for flag in first.flags if flag != "-B"]
    launcher = ["python", *flags, "-m", "pytest"] if first.cwd in first.front or flags else ["pytest"]
    python = Path(first.python)
    if python.is_relative_to(home) and first.env.get("PATH", "").split(os.pathsep)[0] != str(python.parent):
        launcher = [relative(python), *flags, "-m", "pytest"]
    if not tests:
        words = [*launcher, *map(shortened, first.args)]
    elif times > 1:
        words = ["alibi", "rerun", *(test for test, _ in tests), "--times", str(times), "--", *launcher, *options]
        words += dict.fromkeys(relative(file) for _, file in tests)
    else:
        ids = [relative(file) + "".join(test.partition("::")[1:]) for test, file in tests]
        words = [*launcher, *options, *(f"./{each}" if each.startswith(("-", "@")) else each for each in ids)]
        # A file among the earlier ones acts by being imported, and its tests might undo that.
        run = {test.partition("::")[0] for test, _ in tests if "::" in test}
        words += [f"--deselect={test}::" for test, _ in tests[:-1] if "::" not in test and test not in run]
    entries = [Path(first.cwd, entry) for entry in first.env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    own = os.pathsep.join(relative(entry) for entry in entries if entry.is_relative_to(home))
    folder = relative(first.cwd, home)
    lead = [f"cd {shlex.quote(folder)} &&"] * (folder != ".") + [f"PYTHONPATH={shlex.quote(own)}"] * bool(own)
    lead += [f"{name}={text}" for name, text in variables.items()]
    return " ".join([*lead, shlex.join(words)])


def _options(args: Sequence[str], targets: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *args], args, strict=False):
        is_value = _TAKES_VALUE.fullmatch(before) and not word.startswith("-")
        is_target = not {word, os.path.realpath(word)}.isdisjoint(targets) and before not in _BEFORE_NO_TARGET
        if not (is_value or is_target or _DROPPED.fullmatch(word)):
            yield word
