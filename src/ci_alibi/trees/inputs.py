"""Tells which changed files an earlier step of the job may have built, installed or applied."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ci_alibi.trees.change import Change, Versions

_PROSE = re.compile(
    r"\.(md|rst|adoc)$|^docs?/|(^|/)(LICEN[CS]E|NOTICE|AUTHORS|CHANGES|CHANGELOG|README|CODEOWNERS)(\.txt)?$"
    r"|(^|/)\.(gitignore|editorconfig|mailmap|pre-commit-config\.yaml|readthedocs\.ya?ml)$"
    r"|^\.github/(?!workflows/|actions/|scripts/|.*(requirements|constraints))"
)
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_DEPENDENCIES = re.compile(
    r"(requirements|constraints)[^/]*(/.*)?\.(txt|in)$|\.lock$|(^|/)(pylock[^/]*\.toml|pyproject\.toml|setup\.(py|cfg)"
    r"|Pipfile|environment[^/]*\.ya?ml|pixi\.toml|\.python-version|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum))$"
)
_BUILT = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|cu|cuh|hip|m|mm|f|f90|s|asm|rs|go|zig|java|kt|scala|cs|swift|pyx|pxd|pxi|i|proto|fbs"
    r"|thrift|cmake|mk|gradle|bzl|in|tp|sql|sh|bash|ps1|bat|cmd|nix|patch)$"
    r"|(^|/)(CMakeLists\.txt|meson\.build|meson[._]options[^/]*|(GNU)?Makefile|configure(\.ac)?|Cargo\.toml|pom\.xml"
    r"|BUILD(\.bazel)?|(hatch_|pdm_)?build\.py|[^/]*Dockerfile[^/]*|(docker-)?compose[^/]*\.ya?ml|\.env[^/]*|[^/]+\.env)$"
    r"|(^|/)(migrations?|alembic)/|^\.github/(workflows|actions|scripts)/",
    re.IGNORECASE,
)
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|go|rs|java)$")
_SETTING = re.compile(r"""^[ \t]*(?:export )?"?([A-Z][A-Z0-9_]+)"? ?[=:] ?["']?(.*?)["']?,?[ \t]*$""", re.MULTILINE)
_LARGEST_SETTINGS = 2**17
_TASK_FILES = {"makefile", "gnumakefile", "justfile", "tox.ini", "noxfile.py", "tasks.py", "taskfile.yml"}
_NATIVE = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib|dll|exe|a|o|lib|node|wasm)$")
_METADATA = re.compile(
    r"(^|/)_{0,2}version_{0,2}\.py$|\.(egg|dist)-info/|(^|/)\.(coverage|hypothesis)|(^|/)coverage/lcov-report/"
)
_CHECKERS = {"ruff", "mypy", "black", "isort", "pyright", "pylint", "coverage", "pytest", "codespell", "towncrier"}
_DESCRIPTIONS = {"description", "authors", "maintainers", "keywords", "classifiers", "urls", "license", "readme"}


def is_inert(name: str) -> bool:
    """No build reads documents or tests."""
    return bool(_PROSE.search(name) or _TEST.search(name))


def build_inputs(change: Change) -> list[str]:
    return [*dependency_lists(change), *(name for name in change if _BUILT.search(name) and not is_inert(name))]


def dependency_lists(change: Change) -> list[str]:
    return [
        name
        for name, versions in change.items()
        if _DEPENDENCIES.search(name) and not is_inert(name) and not _builds_the_same(name, versions)
    ]


def wrappers(change: Change, command: str) -> list[str]:
    """Changed scripts through which the command starts the tests. The base would inherit what they set up."""
    words = {PurePosixPath(word).name for word in re.split(r"""[\s;&|()<>'"=]+""", command)}
    tasks = words & {"make", "just", "tox", "nox", "invoke", "task"}
    return [
        name
        for name in change
        if not (is_inert(name) or _COMPILED.search(name))
        and (PurePosixPath(name).name in words or (tasks and PurePosixPath(name).name.lower() in _TASK_FILES))
    ]


def exported(change: Change, env: Mapping[str, str]) -> Iterator[str]:
    """Changed files from which an earlier step may have set variables. The base would inherit the new values."""
    for name, versions in change.items():
        if is_inert(name) or name.endswith(".py") or not all(path.is_file() for path in _paths(versions)):
            continue
        if all(path.stat().st_size < _LARGEST_SETTINGS for path in _paths(versions)):
            head, base = (_settings(path) for path in (versions.head, versions.base))
            if any(
                head.get(key) != base.get(key) and env.get(key) == head.get(key) for key in _settable(head, base, env)
            ):
                yield name


def _paths(versions: Versions) -> list[Path]:
    return [path for path in (versions.head, versions.base) if path]


def _settings(path: Path | None) -> dict[str, str]:
    return dict(_SETTING.findall(path.read_text(encoding="utf-8", errors="replace"))) if path else {}


def _settable(head: Mapping[str, str], base: Mapping[str, str], env: Mapping[str, str]) -> set[str]:
    """The names that either version sets, if the environment shows that the file was applied at all."""
    applied = any(env.get(key) == value for key, value in head.items())
    return {*head, *base} if applied else set()


def is_metadata(product: str) -> bool:
    """A version stamp or a package's description, which only a change to the packaging affects."""
    return bool(_METADATA.search(product))


def feeders(product: str, change: Change) -> Iterator[str]:
    """The changed files that may have gone into a file which an earlier step made."""
    if is_metadata(product):
        return
    module = PurePosixPath(product).name.partition(".")[0]
    for name in change:
        # Python sources do not go into a native library, unless it is one of them compiled (Cython, mypyc).
        compiled = PurePosixPath(name).stem == module or "mypyc" in module
        if not is_inert(name) and not (_NATIVE.search(product) and name.endswith((".py", ".pyi")) and not compiled):
            yield name


def _builds_the_same(name: str, versions: Versions) -> bool:
    if not name.endswith("pyproject.toml"):
        return False
    try:
        return _what_builds(versions.head) == _what_builds(versions.base)
    except (ValueError, AttributeError):
        return False


def _what_builds(path: Path | None) -> dict[str, Any]:
    import tomllib

    content = tomllib.loads(path.read_text(encoding="utf-8")) if path else {}
    for table, harmless in (("tool", _CHECKERS), ("project", _DESCRIPTIONS)):
        content[table] = {key: value for key, value in content.get(table, {}).items() if key not in harmless}
    return content
