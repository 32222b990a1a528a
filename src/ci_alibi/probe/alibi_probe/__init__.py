"""Runs inside the project's interpreter (Python 3.9 and later), with the standard library alone.

Two variables switch it on. Each names a folder that Alibi shares with the process:

ALIBI_PROBE  Record the test run and follow `plan.json`. Hidden from the tests, so it stays out of what they start.
ALIBI_WATCH  Point imports at a throwaway checkout and log what is opened. Child processes inherit it.

`ci_alibi.runners.events` describes what it records.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PLUGIN = "alibi_probe.plugin"

site_path: list[str] = []
"""sys.path as the interpreter set it up, before the program added to it."""
since = 0.0
"""When the test runner began to load. A file that is newer may be the run's own work."""
first_cwd = ""


def start() -> None:
    if site_path:
        return
    if "ALIBI_WATCH" in os.environ:
        from alibi_probe import watch

        watch.install(os.environ["ALIBI_WATCH"])
    site_path.extend(sys.path)
    driven = os.path.join(os.environ.get("ALIBI_PROBE", ""), "driven")
    if "ALIBI_PROBE" in os.environ and os.path.isdir(driven):
        global first_cwd
        first_cwd = os.getcwd()
        sys.meta_path.insert(0, _UnittestArrival(driven))
        if "ALIBI_WATCH" in os.environ:
            from alibi_probe import seeding

            seeding.begin()
    if "_pytest" in sys.modules:
        offer_plugin()
    else:
        sys.meta_path.insert(0, _PytestArrival())


def offer_plugin() -> None:
    """Name the plugin in PYTEST_PLUGINS, which pytest obeys even when it loads no entry points."""
    global since
    since = time.time()
    named = [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name]
    if "ALIBI_PROBE" in os.environ and PLUGIN not in named:
        os.environ["PYTEST_PLUGINS"] = ",".join([*named, PLUGIN])


class _PytestArrival:
    """Waits for pytest's import. Set any earlier, PYTEST_PLUGINS would break a pytest that lost our PYTHONPATH."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "_pytest":
            return
        offer_plugin()
        if "ALIBI_PROBE" in os.environ:
            from alibi_probe.invocation import announce_early

            announce_early(os.environ["ALIBI_PROBE"])


class _UnittestArrival:
    """Steps into `unittest.main()` as it is imported. Nothing more is loaded unless it is called."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._since = time.time()

    def find_spec(self, name: str, path: Any = None, target: object = None) -> Any:
        if name != "unittest.main":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_enter(module: Any) -> None:
            execute(module)
            self._enter(module.TestProgram)

        spec.loader.exec_module = execute_and_enter
        return spec

    def _enter(self, program: Any) -> None:
        original = program.runTests

        def run_tests(this: Any) -> None:
            if "ALIBI_PROBE" not in os.environ:  # A test has started it.
                original(this)
                return
            from alibi_probe import unit

            unit.run_tests(this, original, self._folder, self._since)

        program.runTests = run_tests
