"""Tells the project's modules from the others, and learns which a fork server could import ahead of them."""

from __future__ import annotations

import os
import re
import sys
from types import FrameType, ModuleType

from alibi_probe import HOME

_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]|^<")
_STDLIB = os.path.dirname(os.path.dirname(re.__file__) if hasattr(re, "__path__") else re.__file__) + os.sep
_RUNNERS_OWN = ("PYTEST_", "ALIBI_", "PYTHONPATH", "PYTHONHASHSEED", "COV_CORE_", "COVERAGE_")
_before_change: set[str] | None = None


def is_own(file: str) -> bool:
    """Whether `file` is the project's rather than Python's or a dependency's."""
    return not (_INSTALLED.search(file) or file.startswith((_STDLIB, HOME)))


def loaded_files() -> dict[str, str]:
    """Each module that came from a file. Attributes are not asked for, as that would wake a lazy module."""
    specs = {
        name: object.__getattribute__(module, "__dict__").get("__spec__")
        for name, module in list(sys.modules.items())
        if issubclass(type(module), ModuleType) and type(module).__name__ != "_LazyModule"
    }
    return {name: spec.origin for name, spec in specs.items() if spec and spec.name == name and spec.has_location}


def third_party(file: str) -> bool:
    return not (is_own(file) or file.startswith(HOME))


def variable_changed(name: str | bytes) -> None:
    """A module that loads after the project set a variable may read it, and so cannot be loaded ahead."""
    global _before_change
    if _before_change is not None or os.fsdecode(name).startswith(_RUNNERS_OWN):
        return
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if not frame or frame.f_globals.get("__name__") == "__main__" or is_own(frame.f_code.co_filename):
        _before_change = set(sys.modules)


def preloadable() -> list[str]:
    return [
        name
        for name, file in loaded_files().items()
        if third_party(file) and not name.endswith("__main__") and (_before_change is None or name in _before_change)
    ]
