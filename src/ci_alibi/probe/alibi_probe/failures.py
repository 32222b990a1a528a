"""Describes an exception: what was raised, where, and what lay behind it."""

from __future__ import annotations

import ast
import linecache
import os
import re
import subprocess
import traceback
from contextlib import suppress
from pprint import pformat
from types import FrameType
from typing import Any

from alibi_probe import HOME
from alibi_probe.imports import is_own

_RUNNER = re.compile(r"[\\/](_pytest|pluggy|unittest|importlib)[\\/]|^<frozen")
_EXIT_STATUS = re.compile(r"return_?code|exit.?(status|code)", re.IGNORECASE)
_FOR = re.compile(r"^\s*for\b")
_MOST_CAUSES = 20
_FIRST_ENV = dict(os.environ)
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset)


def describe(error: BaseException, stderr: str = "") -> dict[str, Any]:
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not _RUNNER.search(frame.f_code.co_filename) and not frame.f_code.co_filename.startswith(HOME)
    ]
    own = [(frame, number) for frame, number in frames if is_own(frame.f_code.co_filename)]
    test_file = own[0][0].f_code.co_filename if own else None
    place = [_statement(frame, number) for frame, number in own if frame.f_code.co_filename == test_file][:10]
    if frames and frames[-1][0].f_code.co_filename != test_file:
        code = frames[-1][0].f_code
        place.append(f"{os.path.basename(code.co_filename)}:{code.co_name}")
    stack = [[frame.f_code.co_filename, number, frame.f_code.co_name, _source(frame, number)] for frame, number in own]
    if isinstance(error, SyntaxError) and error.filename and is_own(error.filename):
        stack.append([error.filename, error.lineno, "<module>", (error.text or "").strip()])
    behind = _causes(error)
    if _EXIT_STATUS.search(_text(error)):
        behind += _child_errors(error, [frame for frame, _ in frames[-3:]], stderr)
    return {
        "exception": type(error).__name__,
        "place": place,
        "behind": behind,
        "unseen": _iteration(*own[0]) if own else [],
        "stack": stack[:1] + stack[1:][-2:],
        "env": _new_variables(test_file),
    }


def _new_variables(test_file: str | None) -> dict[str, str]:
    """Those that a fixture or the test has set, for Alibi's masker. A value that the test's file holds is no secret."""
    new = {name: value for name, value in os.environ.items() if _FIRST_ENV.get(name) != value}
    source = "".join(linecache.getlines(test_file)) if test_file else ""
    return {name: value for name, value in new.items() if value not in source}


def shortened(text: str, length: int) -> str:
    """The ellipsis tells Alibi's masker to look for what is left of a secret."""
    return text if len(text) <= length else text[:length] + "..."


def in_full(*values: object) -> str:
    """pytest's message shows only the first difference, and cuts long values short."""
    with suppress(Exception):
        return " ".join(pformat(value, width=10**6) for value in values if isinstance(value, _PLAIN))
    return ""


def _iteration(frame: FrameType, number: int) -> list[str]:
    """The variables of the loops around a line: failing for another item is another failure."""
    with suppress(Exception):
        lines = linecache.getlines(frame.f_code.co_filename)
        if not any(map(_FOR.search, lines[frame.f_code.co_firstlineno - 1 : number])):
            return []  # Parsing a long file takes longer than most tests.
        loops = [
            node
            for node in ast.walk(ast.parse("".join(lines)))
            if isinstance(node, ast.For) and node.body[0].lineno <= number <= (node.body[-1].end_lineno or 0)
        ]
        names = [node.id for loop in loops for node in ast.walk(loop.target) if isinstance(node, ast.Name)]
        return [in_full(frame.f_locals.get(name))[:500] for name in names]
    return []


def _source(frame: FrameType, number: int) -> str:
    return linecache.getline(frame.f_code.co_filename, number or 0).strip()


def _statement(frame: FrameType, number: int) -> str:
    """Names a line without its number: by its text, and how many twins stand above it in its function."""
    text = _source(frame, number)
    twins = sum(_source(frame, above) == text for above in range(frame.f_code.co_firstlineno, number or 0))
    plain = re.sub(r"\s+#[^'\"]*$|\s+", "", text).replace("'", '"')
    return f"{plain}#{twins}"


def _text(error: BaseException) -> str:
    with suppress(Exception):
        return shortened(f"{type(error).__name__}: {error}", 2000)
    return type(error).__name__


def _causes(error: BaseException) -> list[str]:
    """A wrapper ("request failed", "2 sub-exceptions") reads the same whatever went wrong inside it."""
    found = [error]
    for each in found:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        members = each.exceptions if type(each).__name__.endswith("ExceptionGroup") else ()  # type: ignore[attr-defined]
        for inner in [cause, *members]:
            if inner is not None and len(found) <= _MOST_CAUSES and not any(inner is known for known in found):
                found.append(inner)
    return [_text(each) for each in found[1:]]


def _child_errors(error: BaseException, frames: list[FrameType], stderr: str) -> list[str]:
    """An exit status is no signature, so add the last line that the child process wrote."""
    values: list[Any] = [error, *(value for frame in frames for value in list(frame.f_locals.values()))]
    outputs = [
        value.stderr or value.stdout
        for value in values
        if type(value) in (subprocess.CompletedProcess, subprocess.CalledProcessError) and value.returncode
    ]
    texts = [
        each.decode("utf-8", "replace") if isinstance(each, bytes) else each for each in [*outputs, stderr] if each
    ]
    return list(dict.fromkeys(shortened(text.strip().splitlines()[-1], 500) for text in texts if text.strip()))
