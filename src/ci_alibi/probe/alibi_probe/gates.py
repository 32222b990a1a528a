"""Finds what, besides a failing test, can fail a pytest run. Behind a failing test, such a gate is invisible."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import TYPE_CHECKING

from alibi_probe.imports import is_own

if TYPE_CHECKING:
    import pytest

_LATE_HOOKS = (
    "pytest_runtestloop",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_unconfigure",
    "pytest_cmdline_main",
)
_VERDICT_NAMES = {"exitstatus", "testsfailed", "exit", "_exit", "SystemExit", "force_result"}
_UNDERSTOOD = ("_pytest", "xdist", "pytest_cov", "alibi_probe")


def hidden_gates(config: pytest.Config) -> list[str]:
    """The gates whose outcome only a run without failures can show."""
    gates = []
    for name in _LATE_HOOKS:
        for hook in getattr(config.hook, name).get_hookimpls():
            function = getattr(hook.function, "__func__", hook.function)
            module = getattr(function, "__module__", "") or ""
            if module.split(".")[0] not in _UNDERSTOOD and _decides(function, depth=3):
                gates.append(f"{name} in {module}")
    if has_coverage_gate(config) and getattr(config.option, "no_cov_on_fail", False):
        gates.append("the coverage gate")
    if getattr(config.option, "max_warnings", None) is not None or setting(config, "max_warnings"):
        gates.append("--max-warnings")
    return gates


def setting(config: pytest.Config, name: str) -> object:
    """None where this pytest has no such setting."""
    try:
        return config.getini(name)
    except ValueError:
        return None


def has_coverage_gate(config: pytest.Config) -> bool:
    plugin = config.pluginmanager.getplugin("_cov")
    return bool(plugin and not getattr(plugin, "_disabled", False) and plugin.options.cov_fail_under)


def _decides(function: object, depth: int) -> bool:
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    names = _names(code)
    own = is_own(code.co_filename)
    if names & _VERDICT_NAMES or (own and _reads_status(code)):
        return True
    return own and depth > 0 and any(_decides(function.__globals__.get(name), depth - 1) for name in names)


def _reads_status(code: CodeType) -> bool:
    """A project's hook that looks at the exit status may do more when the tests pass."""
    import dis

    return any(
        step.opname.startswith("LOAD")
        and "exitstatus" in (step.argval if type(step.argval) is tuple else [step.argval])
        for step in dis.get_instructions(code)
    )


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
