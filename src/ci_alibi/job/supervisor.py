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

from ci_alibi.errors import AlibiError
from ci_alibi.experiment.process import Tree
from ci_alibi.experiment.scratch import subfolder
from ci_alibi.experiment.venue import Venue
from ci_alibi.frameworks import probe
from ci_alibi.frameworks.interface import Launch
from ci_alibi.frameworks.pytest.invocation import Invocation, invocations, read_invocation
from ci_alibi.frameworks.pytest.runner import Pytest

NO_PROBE = (
    "Alibi reaches pytest through PYTHONPATH, so the command must extend that variable rather than replace it, "
    "and must not run pytest in a container or under tox without `pass_env`."
)
_SETS_PATH = re.compile(r"(?<![\w$])PYTHONPATH=(?=\S)")


@dataclass(frozen=True)
class Session:
    """One start of pytest within the command."""

    runner: Pytest
    direct: bool
    """This process is the whole command: its exit status is the command's, and nothing comes after it."""
    wrapper: str
    """The rest of the command."""


class Supervised:
    def __init__(self, venue: Venue, tree: Tree, folder: Path) -> None:
        self._venue = venue
        self._tree = tree
        self.folder = folder
        self._sessions: dict[str, Session] = {}
        self.status: int | None = None

    def questions(self) -> Iterator[tuple[probe.Question, Session]]:
        """Ends when the command does. A worker's question comes with its controller's session."""
        asked: list[probe.Question] = []

        def any_asked() -> bool:
            asked.extend(probe.questions(self.folder))
            return bool(asked)

        while self.status is None:
            self.status = self._tree.wait(tick=any_asked)
            while asked:
                question = asked.pop(0)
                invocation = read_invocation(question.process)
                if invocation and invocation.parent:
                    invocation = read_invocation(self.folder / invocation.parent)
                assert invocation
                yield question, self._session(invocation)

    def sessions(self) -> list[Session]:
        return [self._session(each) for each in invocations(self.folder) if each.parent is None]

    def _session(self, invocation: Invocation) -> Session:
        if invocation.process.name not in self._sessions:
            direct = invocation.pid == self._tree.pid and invocation.is_main
            words = " ".join(self._venue.command).split()
            wrapper = " ".join(word for word in words if word.strip("'\";") not in invocation.args)
            self._sessions[invocation.process.name] = Session(Pytest(invocation), direct, wrapper)
        return self._sessions[invocation.process.name]

    def last_words(self) -> str:
        return (self.folder / "log").read_bytes()[-1000:].decode("utf-8", "replace").strip()


@contextmanager
def supervise(venue: Venue, *, quiet: bool = False, first: bool = True, **plan: object) -> Iterator[Supervised]:
    """With `quiet` the output goes to a file. A run that is not the `first` keeps its coverage data to itself."""
    folder = subfolder(venue.scratch, "command")
    # Python would draw a hash seed of its own. Drawing it for Python lets a rerun use the same one.
    env = probe.inject(venue.env, folder, str(randrange(1, 2**32)), **plan)
    if not first:
        env["COVERAGE_FILE"] = str(folder / "coverage")
    launch = Launch(argv=list(map(_keeping_probe, venue.command)), cwd=Path.cwd(), env=env)
    with Tree(launch, folder / "log" if quiet else None) as tree:
        yield Supervised(venue, tree, folder)


def _keeping_probe(word: str) -> str:
    """`PYTHONPATH=src pytest` is too common to lose."""
    is_script = any(map(str.isspace, word))
    home = shlex.quote(str(probe.HOME)) if is_script else str(probe.HOME)
    separator = shlex.quote(os.pathsep) if is_script else os.pathsep
    return _SETS_PATH.sub(lambda found: found[0] + home + separator, word)


@contextmanager
def first_session(venue: Venue) -> Iterator[Session]:
    """Start the command, and hold it where its first pytest is about to collect."""
    with supervise(venue, quiet=True, first=False, questions=["start"]) as command:
        for question, session in command.questions():
            if session.direct:
                question.answer(status=0)
            yield session
            return
        cause = "pytest could not start" if command.sessions() else f"No pytest run was seen. {NO_PROBE}"
        raise AlibiError(f"`{shlex.join(venue.command)}`: {cause}\n{command.last_words()}".strip())
