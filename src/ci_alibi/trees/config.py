"""What a job was asked to do, and where it works."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ci_alibi.model.run import Tree
from ci_alibi.system.scratch import Copies
from ci_alibi.trees.base import Base, NoBase

if TYPE_CHECKING:
    from ci_alibi.trees.base_setup import Build


@dataclass(frozen=True, kw_only=True)
class JobConfig:
    home: Path
    """The top of the user's checkout."""
    scratch: Path
    copies: Copies
    base: Base
    command: Sequence[str]
    env: Mapping[str, str]
    """The command's environment, which holds no token of ours."""
    setup: str | None = None
    base_setup: str | None = None
    test_timeout: float | None = None
    repeat_new: int = 0
    builds: dict[Tree, dict[str | None, Build | NoBase]] = field(default_factory=dict)
    """What `base_setup` made, for each tree and each interpreter that runs tests."""
    closing: ExitStack
    """What has to end before the scratch folder goes."""
    say: Callable[[str], None]
