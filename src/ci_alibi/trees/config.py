"""What all the experiments of one job share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ci_alibi.rerun.scheduler import Budget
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
    budget: Budget
    command: Sequence[str]
    env: Mapping[str, str]
    """The command's environment, which holds no token of ours."""
    base_setup: str | None = None
    test_timeout: float | None = None
    repeat_new: int = 0
    builds: dict[str | None, Build | NoBase] = field(default_factory=dict)
    """What `base_setup` made, for each interpreter that runs tests."""
    closing: ExitStack
    """What has to end before the scratch folder goes."""
    say: Callable[[str], None]
    progress: Callable[[str], None]
    """Like `say`, for lines of which one now and then is enough."""
