"""Runs the user's own command with the probe in it, and hands over each question that the probe asks."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import randrange

from ci_alibi.runners import may_start_driven, probe, runner_of
from ci_alibi.runners.events import invocations, read_invocation
from ci_alibi.runners.interface import Invocation, Runner
from ci_alibi.system import masking
from ci_alibi.system.errors import AlibiError
from ci_alibi.system.process import Launch, ProcessTree, log_end
from ci_alibi.system.scratch import check_room, subfolder
from ci_alibi.trees.config import JobConfig

NO_PROBE = (
    "Alibi reaches pytest and unittest through PYTHONPATH, and other runners through PATH, so the command must "
    "extend those variables rather than replace them, and must not run the tests in a container or under tox "
    "without `pass_env`. For a runner that Alibi does not know, give --junit and --rerun."
)


@dataclass(frozen=True)
class Session:
    """One start of a test runner within the command."""

    runner: Runner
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
        self._folders = [folder, *filter(Path.is_dir, [folder / probe.DRIVEN])]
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
                invocation = read_invocation(question.process)
                if invocation and invocation.parent:
                    invocation = read_invocation(self.folder / invocation.parent)
                assert invocation
                yield question, self._session(invocation)

    def sessions(self) -> list[Session]:
        return [self._session(each) for folder in self._folders for each in invocations(folder) if each.parent is None]

    def _session(self, invocation: Invocation) -> Session:
        config, name = self._config, invocation.process.name
        if name not in self._sessions:
            others = (word for word in " ".join(config.command).split() if word.strip("'\";") not in invocation.argv)
            self._sessions[name] = Session(
                runner_of(invocation, config.home, lists_base=bool(config.repeat_new)),
                direct=invocation.main_pid == self._command.pid,
                wrapper=" ".join(others),
            )
        return self._sessions[name]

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
    launch = Launch(argv=list(map(probe.kept_on_path, config.command)), cwd=Path.cwd(), env=env)
    if may_start_driven(config.command):
        from ci_alibi.runners.shim.entrance import shimmed

        launch = shimmed(launch, folder)
    with ProcessTree(launch, folder / "log" if quiet else None) as process:
        yield Supervised(config, process, folder)
    check_room(config.scratch)  # Without room the probe's record has gaps.


@contextmanager
def first_session(config: JobConfig, *, brief: bool) -> Iterator[Session]:
    """Start the command, and pause it where its first test runner is about to begin.

    A `brief` start may end before the runner has loaded. Its `names_from` is then known only from the first rerun.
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
