"""What an experiment needs from a test runner."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from ci_alibi.model.evidence import Conditions
from ci_alibi.model.recording import Recording
from ci_alibi.system.process import Launch
from ci_alibi.verdict.signature import Noise

_NO_SETTING = re.compile(r"_|SHLVL|(OLD)?PWD|MAKE|MFLAGS|PYTHONPATH|PYTEST_VERSION|COV|LC_|VIRTUAL_ENV|UV|ALIBI_")
_MOST_VARIABLES = 5


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """What one start of a test runner has to do."""

    select: Sequence[str] | None = None
    """Exactly these tests, in this order and in one process. None: what the user's command runs, in its way."""
    load: Collection[str] | None = None
    """Load only the files of these tests. None: everything that the user's command loads."""
    without: Collection[str] = ()
    """Tests and files to leave out."""
    expected: Collection[str] = ()
    """Tests whose failure must not fail the run."""
    skip: Mapping[str, str] = field(default_factory=dict)
    """Disabled tests, each with its reason."""
    collect_only: bool = False
    conditions: Conditions = field(default_factory=Conditions)
    test_timeout: float | None = None
    preload: tuple[str, ...] = ()
    """Fork from a process that has imported these modules, which an earlier recording listed."""
    hold: Literal["fork", "itself"] | None = None
    """Use a process that is held after it has collected `load`: a fork of it, or, once, the process itself."""
    cold: bool = False
    """Without the bytecode that earlier runs compiled, as the first run was. Compiling can warn."""
    leaks: bool = False
    """Record what each test leaves changed."""


@dataclass(frozen=True, kw_only=True)
class CheckoutPaths:
    """The checkout in which a run happens."""

    home: Path
    """The user's checkout."""
    root: Path
    """The copy that stands in for it."""
    shared: tuple[Path, ...] = ()
    """Folders inside the user's checkout that are used where they are, such as a virtual environment."""
    python: str | None = None
    """An interpreter to use in place of the first run's."""

    def moved(self, text: str) -> str:
        """`text`, with its paths into the user's checkout leading into the copy."""
        return self._into_home.sub(lambda _: str(self.root), text)

    def noise(self, env: Mapping[str, str], *temps: Path) -> Noise:
        """What is peculiar to a run that has just happened here."""
        folders = [*temps, *map(Path, filter(None, [tempfile.gettempdir(), env.get("TMPDIR")]))]
        places = {str(spelling): "<tmp>" for folder in folders for spelling in (folder, folder.resolve())}
        return Noise(now=time.time(), places=places | {str(self.home): "<root>", str(self.root): "<root>"})

    @cached_property
    def _into_home(self) -> re.Pattern[str]:
        end = r"(?![\w.@+-])"
        spellings = {str(self.home), self.home.as_posix(), *_as_the_shell_has_it(self.home)}
        kept = [re.escape(str(folder.relative_to(self.home))) for folder in self.shared]
        exceptions = rf"(?![\\/](?:{'|'.join(kept)}){end})" if kept else ""
        return re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, spellings))}){end}{exceptions}")


def _as_the_shell_has_it(home: Path) -> list[str]:
    """$PWD keeps the symbolic links that the user came through."""
    shell = Path(os.environ.get("PWD", home))
    return [str(folder) for folder in [shell, *shell.parents] if folder.resolve() == home]


class Runner(Protocol):
    """Repeats parts of one first run."""

    @property
    def env(self) -> Mapping[str, str]:
        """The first run's environment."""

    @property
    def cwd(self) -> Path: ...

    @property
    def names_from(self) -> Path:
        """The folder from which the paths in test names start."""

    @property
    def python(self) -> str | None:
        """The project's interpreter, if the runner is a Python program."""

    @property
    def import_path(self) -> Sequence[str]:
        """The folders in which an installed copy of the project could be found."""

    def builds(self, name: str) -> bool:
        """Whether each run builds this file of the repository afresh, so that no earlier step is needed for it."""

    def launch(self, request: RunPlan, site: CheckoutPaths, env: dict[str, str], folder: Path) -> Launch:
        """How to start a rerun that leaves its record in `folder`. `env` is already adapted to the site."""

    def read(self, folder: Path, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording: ...

    def after(self, plan: RunPlan, recording: Recording) -> Runner:
        """The runner for later runs, which knows what this one showed, such as the tests' files and seeds."""

    def source(self, test: str) -> tuple[Path, str]:
        """The test's file in the user's checkout, and a word that the file holds if it defines the test."""

    def typed_variables(self) -> Mapping[str, str]:
        """The variables that the command itself sets for the runner."""

    def reproduce(self, tests: Sequence[str], home: Path, variables: Mapping[str, str], *, times: int = 1) -> str:
        """A shell command, for the top of the repository, that runs the tests in this order.

        `variables` has the shell text for each of `typed_variables`.
        """


def added_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Those that Alibi's own environment lacks, unless a tool set them by the dozen."""
    added = {name: value for name, value in env.items() if name not in os.environ and not _NO_SETTING.match(name)}
    return {name: value for name, value in added.items() if name.isidentifier() and len(added) <= _MOST_VARIABLES}
