"""Runs the user's own command with the probe in it, and hands over each question that the probe asks."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import randrange
from typing import TYPE_CHECKING

from ci_alibi.runners import probe
from ci_alibi.runners.pytest.invocation import Invocation, invocations, read_invocation
from ci_alibi.runners.pytest.runner import Pytest
from ci_alibi.system import masking
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.process import Launch, ProcessTree, log_end
from ci_alibi.system.scratch import check_room, subfolder
from ci_alibi.trees.config import JobConfig

if TYPE_CHECKING:
    from ci_alibi.runners.shim.runner import Shimmed

NO_PROBE = (
    "Alibi reaches pytest and unittest through PYTHONPATH, and other runners through PATH, so the command must "
    "extend those variables rather than replace them, and must not run the tests in a container or under tox "
    "without `pass_env`. For a runner that Alibi does not know, give --junit and --rerun."
)
_ONLY_PYTEST = re.compile(r"(?!.*[;&|\n`(]).*(?:^|[\s/\\])py\.?test(\.exe)?(\s.*)?", re.DOTALL)
_SETS_PATH = re.compile(r"(?<![\w$])PYTHONPATH=(?=\S)")


@dataclass(frozen=True)
class Session:
    """One start of a test runner within the command."""

    runner: Pytest | Shimmed
    direct: bool
    """This process is the whole command: its exit status is the command's, and nothing comes after it."""
    wrapper: str
    """The rest of the command."""

    def __post_init__(self) -> None:
        masking.learn_variables(self.runner.env)


class Supervised:
    def __init__(self, config: JobConfig, process: ProcessTree, folder: Path) -> None:
        self._config = config
        self._command = process
        self.folder = folder
        self._folders = [folder, *filter(Path.is_dir, [folder / "gates"])]
        self._sessions: dict[str, Session] = {}
        self.status: int | None = None

    def questions(self) -> Iterator[tuple[probe.Question, Session]]:
        """Ends when the command does. A worker's question comes with its controller's session."""
        asked: list[probe.Question] = []

        def any_asked() -> bool:
            for folder in self._folders:
                asked.extend(probe.questions(folder))
            return bool(asked)

        while self.status is None:
            self.status = self._command.wait(tick=any_asked)
            while asked:
                question = asked.pop(0)
                if question.process.parent != self.folder:
                    yield from ((question, session) for session in self._gated([question.process]))
                    continue
                invocation = read_invocation(question.process)
                if invocation and invocation.parent:
                    invocation = read_invocation(self.folder / invocation.parent)
                assert invocation
                yield question, self._session(invocation)

    def sessions(self) -> list[Session]:
        others = [process for folder in self._folders[1:] for process in probe.processes(folder)]
        return [self._session(each) for each in invocations(self.folder) if each.parent is None] + self._gated(others)

    def _gated(self, processes: list[Path]) -> list[Session]:
        for process in (process for process in processes if process.name not in self._sessions):
            from ci_alibi.runners.shim.events import read_start
            from ci_alibi.runners.shim.runner import Shimmed

            if start := read_start(process):
                runner = Shimmed(start, self._config.home, lists_base=bool(self._config.repeat_new))
                self._sessions[process.name] = Session(
                    runner, start.pid == self._command.pid, self._wrapper(start.argv)
                )
        return [self._sessions[process.name] for process in processes if process.name in self._sessions]

    def _wrapper(self, args: list[str]) -> str:
        return " ".join(word for word in " ".join(self._config.command).split() if word.strip("'\";") not in args)

    def _session(self, invocation: Invocation) -> Session:
        if invocation.process.name not in self._sessions:
            direct = invocation.pid == self._command.pid and invocation.is_main
            self._sessions[invocation.process.name] = Session(
                Pytest(invocation), direct, self._wrapper(invocation.args)
            )
        return self._sessions[invocation.process.name]

    def last_words(self) -> str:
        return masking.last(log_end(self.folder / "log"), 1000)


@contextmanager
def supervise(config: JobConfig, *, quiet: bool = False, first: bool = True, **plan: object) -> Iterator[Supervised]:
    """With `quiet` the output goes to a file. A run that is not the `first` keeps its coverage data to itself."""
    folder = subfolder(config.scratch, "command")
    # Python would draw a hash seed of its own. Drawing it for Python lets a rerun use the same one.
    env = probe.inject(config.env, folder, str(randrange(1, 2**32)), home=config.home, **plan)
    if not first:
        env["COVERAGE_FILE"] = str(folder / "coverage")
    launch = Launch(argv=list(map(_keeping_probe, config.command)), cwd=Path.cwd(), env=env)
    if not _ONLY_PYTEST.fullmatch(" ".join(config.command).strip()):
        from ci_alibi.runners.shim.entrance import guarded

        launch = guarded(launch, folder)
    with ProcessTree(launch, folder / "log" if quiet else None) as process:
        yield Supervised(config, process, folder)
    check_room(config.scratch)  # Without room the probe's record has gaps.


def _keeping_probe(word: str) -> str:
    """`PYTHONPATH=src pytest` is too common to lose."""
    is_script = any(map(str.isspace, word))
    home = shlex.quote(str(probe.HOME)) if is_script else str(probe.HOME)
    separator = shlex.quote(os.pathsep) if is_script else os.pathsep
    return _SETS_PATH.sub(lambda found: found[0] + home + separator, word)


@contextmanager
def first_session(config: JobConfig, *, brief: bool) -> Iterator[Session]:
    """Start the command, and hold it where its first test runner is about to begin.

    A `brief` start may end before pytest's import. Its rootdir is then known only from the first rerun.
    """
    plan = {"questions": ["start"], "before_conftests": True, "before_import": brief}
    with supervise(config, quiet=True, first=False, **plan) as command:
        for question, session in command.questions():
            if session.direct:
                question.answer(status=0)
            yield session
            return
        cause = "The test runner could not start." if command.sessions() else f"No test runner was seen. {NO_PROBE}"
        raise AlibiError(f"`{shlex.join(config.command)}`: {cause}\n{command.last_words()}".strip())
