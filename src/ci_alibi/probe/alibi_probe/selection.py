"""Makes pytest collect and run what the plan asks for, with the user's options otherwise as they are."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from alibi_probe import watch
from alibi_probe.gates import setting

# Options that name a file which belongs to the first run.
_REPORTS = ("xmlpath", "htmlpath", "json_report_file", "report_log", "allure_report_dir", "log_file", "basetemp")


def spare_reports(config: pytest.Config, folder: str) -> None:
    """Send the reports, which are the first run's to write, to a scratch folder."""
    options = config.option
    for name in _REPORTS:
        if getattr(options, name, None) or (name == "log_file" and setting(config, name)):
            if watch.watcher:
                watch.watcher.note("spared", getattr(options, name, None))
            setattr(options, name, os.path.join(folder, f"{name}-{os.getpid()}"))
    if getattr(options, "store_durations", False):
        options.store_durations = False
    coverage = config.pluginmanager.getplugin("_cov")
    if coverage and coverage.cov_controller:
        coverage.options.cov_report = coverage.cov_controller.cov_report = {}


def spare_tracebacks(config: pytest.Config) -> None:
    """pytest parses each file in a traceback, and we read only those of the collection, which has to be over."""
    config.option.tbstyle = "line"


def run_to_the_end(config: pytest.Config) -> None:
    for name in ("stepwise", "stepwise_skip", "lf", "usepdb"):
        setattr(config.option, name, False)
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True


def run_in_this_process(config: pytest.Config) -> None:
    if hasattr(config.option, "numprocesses"):
        vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])


class Selection:
    """A plugin. `files` limits collection, `without_files` is left out of it, `select` is what runs, in order."""

    def __init__(self, plan: dict[str, Any], name: Callable[[str], str]) -> None:
        self._files = None if plan["files"] is None else {Path(file) for file in plan["files"]}
        self._without = {Path(file) for file in plan["without_files"]}
        self._plan = plan
        self._without_tests = set(plan["without"])
        self._name = name
        self.missing: list[str] = []

    def _unwanted(self, path: Path) -> bool:
        if path in self._without:
            return True
        if self._files is None or path.name == "__init__.py":  # pytest 7 collects a package through this file.
            return False
        return not any(path == file or path in file.parents or file in path.parents for file in self._files)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Paths on the command line bypass pytest_ignore_collect, and the base may lack some of them."""
        config = session.config
        kept = []
        for arg in config.args:
            path = Path(os.path.abspath(config.invocation_params.dir / arg.split("::")[0]))
            if not path.exists():
                kept += [arg] if config.option.pyargs or self._plan["select"] is None else []
            elif not self._unwanted(path):
                kept.append(arg if self._plan["select"] is None else arg.split("::")[0])
        config.args[:] = dict.fromkeys(kept)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return self._unwanted(collection_path) or None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        everything = list(items)
        yield
        if self._plan["select"] is not None:
            # From before other plugins had their say: a sharding plugin splits a shorter list differently.
            items[:] = self._in_order(self._plan["select"], [*everything, *items])
        items[:] = [item for item in items if self._name(item.nodeid) not in self._without_tests]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._plan["preload"]:
            spare_tracebacks(session.config)

    def _in_order(self, wanted: list[str], items: list[pytest.Item]) -> list[pytest.Item]:
        by_name = {self._name(item.nodeid): item for item in items}
        self.missing = [name for name in wanted if name not in by_name]
        # A parameter's id can change from run to run. Its unclaimed siblings then stand in for it.
        unsteady = {name.partition("[")[0] for name in self.missing if "[" in name}
        siblings: dict[str, list[pytest.Item]] = {}
        for name in sorted(by_name.keys() - wanted) if unsteady else ():
            siblings.setdefault(name.partition("[")[0], []).append(by_name[name])
        chosen = []
        for name in wanted:
            spare = siblings.get(name.partition("[")[0])
            if name in by_name:
                chosen.append(by_name[name])
            elif spare and "[" in name and name != wanted[-1]:
                chosen.append(spare.pop(0))
                self.missing.remove(name)
        return chosen
