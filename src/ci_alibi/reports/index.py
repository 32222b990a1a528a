"""A suite's tests by class and name, to notice one that comes up twice."""

from __future__ import annotations

from collections.abc import Iterator

from ci_alibi.reports.case import Case


class CaseIndex:
    """A class's tests mostly come in one stretch. After it they are kept in a tuple, a third of a table's size."""

    def __init__(self) -> None:
        self._classes: dict[str, dict[str, Case] | tuple[Case, ...]] = {}
        self._newest: str | None = None

    def table(self, classname: str) -> dict[str, Case]:
        """The class's tests by name, to read and add to until the next call."""
        found = self._classes.get(classname)
        if isinstance(found, dict):
            return found
        if found is None:
            self.pack()
            self._newest = classname
        table = self._classes[classname] = {case.name: case for case in found or ()}
        return table

    def pack(self) -> None:
        """Only once for each class, so that classes that take turns are not packed over and over."""
        if self._newest is not None and isinstance(table := self._classes[self._newest], dict):
            self._classes[self._newest] = tuple(table.values())
        self._newest = None

    def __iter__(self) -> Iterator[Case]:
        for cases in self._classes.values():
            yield from cases.values() if isinstance(cases, dict) else cases
