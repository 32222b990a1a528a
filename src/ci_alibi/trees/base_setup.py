"""Runs --base-setup in an environment of its own, so that it cannot spoil the pull request's."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_alibi.runners import node_modules
from ci_alibi.runners.interface import CheckoutPaths
from ci_alibi.system import masking
from ci_alibi.system.process import Deadline, Launch, ProcessTree, log_end, shell
from ci_alibi.trees import inputs
from ci_alibi.trees.base import NoBase
from ci_alibi.trees.change import Change
from ci_alibi.trees.checkout import Checkout
from ci_alibi.verdict.rest_of_run import status_in_words

_SITES = "import site; print(*site.getsitepackages(), *[site.USER_SITE] * bool(site.ENABLE_USER_SITE), sep='\\n')"
_PURELIB = "import sysconfig; print(sysconfig.get_path('purelib'))"
_INSTALLS_PACKAGES = re.compile(r"\b(p?npm|yarn|bun) (.* )?(ci|i|install)\b|\byarn( -\S+)* *($|[;&|\n])")
_OUT_OF_TIME = "The budget ended during the base's set-up."
_BIN = "Scripts" if os.name == "nt" else "bin"


@dataclass(frozen=True, kw_only=True)
class Build:
    """The base's checkout as its set-up left it."""

    checkout: Checkout
    sources: Mapping[str, Path]
    variables: dict[str, str]
    borrowed: list[str]
    seconds: tuple[float, float]
    """When the set-up began and ended."""


class OwnEnvironment:
    """A virtual environment that sees the pull request's packages beneath its own.

    If the change touches dependencies, it starts empty: an installer would take the change's versions as satisfying.
    """

    def __init__(self, python: str, folder: Path, change: Change, env: Mapping[str, str], deadline: Deadline) -> None:
        self._env = env
        self._deadline = deadline
        self._shared_python = python
        self._folder = folder
        self._change = change
        self.python = str(folder / _BIN / ("python.exe" if os.name == "nt" else "python"))
        self.borrowed: list[str] = []
        self._empty = bool(inputs.dependency_lists(change))
        self._output(python, "-m", "venv", "--without-pip", str(folder))
        if self._empty:
            self._output(self.python, "-m", "ensurepip", "--default-pip", check=False)
        else:
            self._see_shared_packages()

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join([str(self._folder / _BIN), env.get("PATH", "")])
        folder = str(self._folder)
        return {"PATH": path, "VIRTUAL_ENV": folder, "UV_PROJECT_ENVIRONMENT": folder, "UV_PYTHON": self.python}

    def adapt(self, script: str) -> str:
        return script.replace(self._shared_python, self.python)

    def complete(self) -> None:
        """A set-up that installed no test runner meant to use the job's."""
        if self._empty and not self._output(self.python, "-c", "import pytest; print(1)", check=False):
            names = set(_changed_words(self._change))
            self.borrowed = [
                str(path).lower() for site in self._see_shared_packages() for path in _modules(site, names)
            ]

    def _see_shared_packages(self) -> list[Path]:
        sites = self._output(self._shared_python, "-c", _SITES).splitlines()
        lines = "".join(f"import site; site.addsitedir({site!a})\n" for site in sites)
        Path(self._output(self.python, "-c", _PURELIB), "zz-shared.pth").write_text(lines, encoding="ascii")
        return [Path(site).resolve() for site in sites]

    def _output(self, *argv: str, check: bool = True) -> str:
        try:
            done = subprocess.run(
                argv,
                cwd=self._folder.parent,
                env=self._env,
                capture_output=True,
                text=True,
                timeout=self._deadline.left,
            )
        except subprocess.TimeoutExpired:
            raise NoBase(_OUT_OF_TIME) from None
        if done.returncode and check:
            raise NoBase(
                f"No environment could be made for the base's set-up: {masking.last(done.stderr.strip(), 200)}"
            )
        return done.stdout.strip()


def own_node_modules(paths: CheckoutPaths, script: str) -> None:
    """Through the copy's link, `npm ci` would empty the user's node_modules, and a build would read the change."""
    if _INSTALLS_PACKAGES.search(script):
        for link in node_modules.borrowed(paths):
            link.unlink()
    node_modules.link_workspaces(paths)


def run_setup(script: str, cwd: Path, env: dict[str, str], log: Path, limit: float) -> None:
    if not cwd.is_dir():
        raise NoBase(f"The base has no folder {cwd.name} to run its set-up in.")
    with ProcessTree(Launch(argv=shell(script), cwd=cwd, env=env), log) as process:
        status = process.wait(limit)
    last = masking.first(log_end(log).rpartition("\n")[2], 200)
    if status is None:
        raise NoBase(_OUT_OF_TIME)
    if status:
        raise NoBase(f"The base's set-up ended with {status_in_words(status)}. {last}".strip())


def _changed_words(change: Change) -> Iterator[str]:
    for name in inputs.dependency_lists(change):
        head, base = (
            set(
                path.read_text(encoding="utf-8", errors="replace").split("\n\n" if name.endswith(".lock") else "\n")
                if path
                else ()
            )
            for path in (change[name].head, change[name].base)
        )
        for line in head ^ base:
            yield from (re.sub(r"[-.]", "_", word).lower() for word in re.findall(r"[A-Za-z][\w.-]*", line))


def _modules(site: Path, distributions: set[str]) -> Iterator[Path]:
    yield from (site / name for name in distributions if (site / name).is_dir() or (site / f"{name}.py").exists())
    for record in site.glob("*.dist-info/RECORD"):
        if record.parent.name.partition("-")[0].lower() in distributions:
            tops = {re.split("[/,]", line)[0] for line in record.read_text(encoding="utf-8").splitlines()}
            yield from (site / top for top in tops - {"", "..", "__pycache__"})
