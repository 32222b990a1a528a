"""A check on a figure of the whole run, such as its coverage."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a gate measured in one run."""

    gate: str
    """Its name, under which it can be expected to fail as a test can."""
    what: str
    """The figure's name, to begin a sentence."""
    value: float
    limit: float
    is_minimum: bool
    failed: bool
    unit: str = ""
    option: str = ""
    """The option that sets the limit, if that is a part of the command, so that the base's run inherits it."""

    def is_worse(self, figure: float, than: float) -> bool:
        return figure < than if self.is_minimum else figure > than
