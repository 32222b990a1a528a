"""The spellings of a test in a list."""

from __future__ import annotations

import re

_TORCH_NAME = re.compile(r"(?P<method>(?:(?!::)[^\s(])+)\s*\(\s*(?P<suite>[\w.]*\w)\s*\)")


def torch_name(text: str) -> tuple[str, str] | None:
    """The method and class of `test_x (__main__.Suite)`, which unittest now prints as `(__main__.Suite.test_x)`."""
    match = _TORCH_NAME.fullmatch(text)
    if match is None:
        return None
    return match["method"], match["suite"].removesuffix(f".{match['method']}").rpartition(".")[2]


def split_node_id(text: str) -> tuple[str, list[str], str]:
    """The path, the classes and function, and the parameters with their brackets."""
    path, colons, rest = text.partition("::")
    names, bracket, parameters = rest.partition("[")
    return path, names.split("::") if colons else [], bracket + parameters


def tidy_name(text: str) -> str:
    """One spelling for a path typed with `./`, a last slash or backslashes."""
    path, colons, rest = text.strip().partition("::")
    if path.endswith((".py", "\\")):  # elsewhere a backslash may be a PHP namespace's
        path = path.replace("\\", "/")
    return path.removeprefix("./").rstrip("/") + colons + rest


def names_one_test(text: str) -> bool:
    """Whether free text, such as an issue's title, is a test, a class or a file, and nothing more."""
    if torch_name(text):
        return True
    path, names, parameters = split_node_id(text)
    if not path.endswith(".py"):
        return bool(names) and all(names) and bool(re.fullmatch(r"[^\s*]+", path))
    whole = all(name.isidentifier() for name in names) and (not parameters or parameters.endswith("]"))
    return whole and bool(re.fullmatch(r"[^\s*]+", path))
