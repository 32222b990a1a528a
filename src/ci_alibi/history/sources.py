"""What the checkout says about a test's name: its file, its owners, and whether it is still written anywhere."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from codeowners import CodeOwners

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher
from ci_alibi.disabled.names import split_node_id, torch_name
from ci_alibi.system.git import GitError, Repository

_OWNER_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?", re.ASCII)


class Sources:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def files(self, test: str) -> list[str]:
        """The files that may hold the test. A node id starts at pytest's rootdir, which may be any folder."""
        path = test.partition("::")[0]
        alike = [name for name in self._by_name.get(path.rpartition("/")[2], ()) if f"/{name}".endswith(f"/{path}")]
        return [path] if path in alike else alike

    def covered(self, entries: Sequence[Entry], tests: Iterable[str]) -> list[set[str]]:
        """The tests of each entry, whether it names them from the top of the repository or as they were recorded."""
        names = {test: test for test in tests}
        for test in list(names):
            if len(files := self.files(test)) == 1:
                names.setdefault(files[0] + test.removeprefix(test.partition("::")[0]), test)
        return [{names[name] for name in found} for found in NodeMatcher(list(names)).covered(entries)]

    def owners(self, tests: Iterable[str]) -> list[str]:
        paths = [files[0] for test in tests if len(files := self.files(test)) == 1]
        owners = (name for path in paths for _, name in self._owners.of(path) if _OWNER.fullmatch(name))
        return list(dict.fromkeys(owners))

    def lacks(self, name: str) -> bool:
        """Whether the test is certainly gone. Not being collected is too little: another command may run it."""
        if torch := torch_name(name):
            function, files = torch[0].partition("[")[0], ["*.py"]
        else:
            path, names, _ = split_node_id(name)
            if "*" in path or not path.endswith(".py"):
                return False
            if not (files := self.files(name)) or not names or "*" in names[-1]:
                return not files
            function = names[-1]
        # PyTorch's tests get their device and type as endings that the source never spells.
        words = function.split("_")
        generated = torch or len(split_node_id(name)[1]) > 1
        stems = ["_".join(words[:end]) for end in range(2, len(words))] if generated else []
        patterns = [f"-e{word}" for word in (function, *(f"def {stem}" for stem in stems))]
        searched = [f":(literal){file}" if not torch else file for file in files]
        try:
            self._repository.run("grep", "--cached", "--recurse-submodules", "-qwF", *patterns, "--", *searched)
        except GitError as error:
            return str(error) == "exit status 1"
        return False

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._repository.names("ls-files", "-z", "--recurse-submodules"):
            found[path.rpartition("/")[2]].append(path)
        return found

    @cached_property
    def _owners(self) -> CodeOwners:
        paths = (self._repository.root / name for name in _OWNER_FILES)
        text = next((path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()), "")
        try:
            return CodeOwners(text)
        except (re.error, ValueError):
            return CodeOwners("")
