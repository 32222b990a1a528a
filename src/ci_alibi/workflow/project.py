"""Guesses how a project is set up and tested, from the files at its top."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_alibi.system.errors import AlibiError

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(r"(requirements([-_/](test|tests|testing|dev))?|(test|tests|dev)[-_/]requirements)\.txt")
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "package.json": "npm install",
}


@dataclass(frozen=True)
class Project:
    kind: str
    setup: tuple[str, ...]
    run: str
    python: str = ""
    uses_torch: bool = False


def recognise(root: Path) -> Project | None:
    names = {path.name for path in root.iterdir()}
    requirements = [path.relative_to(root).as_posix() for path in [*root.glob("*.txt"), *root.glob("*/*.txt")]]
    requirements = sorted(filter(_REQUIREMENTS.fullmatch, requirements))
    if (
        requirements
        or names & {"pyproject.toml", "setup.py", "pytest.ini", "conftest.py"}
        or any(root.glob("tests/test_*.py"))
    ):
        return _python(root, names, requirements)
    if install := next((command for name, command in _NODE_INSTALLS.items() if name in names), None):
        return Project("a Node.js project", (install,), "npm test")
    if "go.mod" in names:
        return Project("a Go module", ("go mod download",), "go test ./...")
    if "CMakeLists.txt" in names:
        build = ("cmake -S . -B build -DCMAKE_BUILD_TYPE=Release", "cmake --build build --config Release")
        return Project("a CMake project", build, "ctest --test-dir build -C Release --output-on-failure")
    return None


def _python(root: Path, names: set[str], requirements: list[str]) -> Project:
    text = _text(root / "pyproject.toml")
    try:
        config = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise AlibiError(f"{root / 'pyproject.toml'} is not valid TOML: {error}. Correct it first.") from None
    extra = _test_group(config.get("project", {}).get("optional-dependencies", {}))
    group = _test_group(config.get("dependency-groups", {}))
    everything = "\n".join([text, *(_text(root / name) for name in ["setup.py", "setup.cfg", *requirements])])
    lacks_pytest = not re.search(r"(?<![.\[:])\bpytest\b(?!\.)", everything)
    if "uv.lock" in names:
        options = (f" --extra {extra}" if extra else "") + (f" --group {group}" if group else "")
        setup, run = ["pip install uv", f"uv sync --locked{options}"], "uv run --no-sync pytest"
        if lacks_pytest:
            setup.append("uv pip install pytest")
    elif "poetry.lock" in names:
        install = f"poetry install --extras {extra}" if extra else "poetry install"
        setup, run = ["pipx install poetry", install], "poetry run pytest"
        if lacks_pytest:
            setup.append("poetry run pip install pytest")
    else:
        words = [f"-r {name}" for name in requirements]
        if "setup.py" in names or {"project", "build-system"} & config.keys():
            words.append(f"-e '.[{extra}]'" if extra else "-e .")
        setup, run = [], "python -m pytest"
        if group:
            words.append(f"--group {group}")
            setup.append("python -m pip install --upgrade pip")  # `--group` is younger than the pip of most Pythons.
        setup.append(f"python -m pip install {' '.join([*words, 'pytest'])}")
    pinned = re.match(r"3\.\d+", _text(root / ".python-version"))
    lowest = re.search(r">=?\s*3\.(\d+)", str(config.get("project", {}).get("requires-python", "")))
    python = pinned[0] if pinned else f"3.{max(int(lowest[1]), 11)}" if lowest else "3.x"
    return Project("a Python project", tuple(setup), run, python, bool(re.search(r"(?m)(^|[\"'])torch\b", everything)))


def _test_group(groups: dict[str, Any]) -> str:
    return next((name for name in _TEST_GROUPS if name in groups), "")


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
