"""Repeats parts of a recorded pytest run, with its interpreter, folder, options and environment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from ci_alibi.model.recording import Recording
from ci_alibi.runners import probe
from ci_alibi.runners.display import Display
from ci_alibi.runners.interface import CheckoutPaths, RunPlan, added_variables
from ci_alibi.runners.pytest import commands
from ci_alibi.runners.pytest.events import read_recording
from ci_alibi.runners.pytest.failures import Translator
from ci_alibi.runners.pytest.invocation import Invocation, invocations
from ci_alibi.system.process import Launch
from ci_alibi.verdict.signature import Noise

_LAUNCHER = "import alibi_probe.launch as launch; launch.main()"
_PARENT = "import alibi_probe.parent as parent; parent.main()"


class Pytest:
    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self._files: dict[str, Path] = {}
        self._seeds: Mapping[str, object] = {}
        self._targets: Sequence[str] = ()
        self.junit_prefix = ""

    @property
    def env(self) -> Mapping[str, str]:
        return self.invocation.env

    @property
    def cwd(self) -> Path:
        return Path(self.invocation.cwd)

    @property
    def names_from(self) -> Path:
        return Path(self.invocation.rootdir)

    @property
    def python(self) -> str:
        return self.invocation.python

    @property
    def import_path(self) -> Sequence[str]:
        return self.invocation.path

    def builds(self, name: str) -> bool:
        return False

    def first_run(self, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        return self._read(self.invocation, status, site, noise)

    def read(self, folder: Path, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        main = next((each for each in invocations(folder) if each.parent is None), None)
        return self._read(main, status, site, noise) if main else Recording()

    def _read(self, main: Invocation, status: int | None, site: CheckoutPaths, noise: Noise) -> Recording:
        recording = read_recording(
            main, status, self.translator(site, noise), lambda path: path.replace(str(site.root), str(site.home))
        )
        self._files = {**recording.files, **self._files}
        if not self.invocation.rootdir:
            self.invocation = replace(self.invocation, rootdir=main.rootdir.replace(str(site.root), str(site.home)))
        if main is self.invocation or not self._targets:
            configured = next((event for event in probe.events(main.process) if event["event"] == "configured"), {})
            self._targets = [each.replace(str(site.root), str(site.home)) for each in configured.get("targets", ())]
            self.junit_prefix = configured.get("junit_prefix", "")
            self._seeds = configured.get("seeds", {})
        return recording

    def translator(self, site: CheckoutPaths, noise: Noise) -> Translator:
        display = Display(site)
        return Translator(noise, display.locate, display.tidy)

    def launch(self, request: RunPlan, site: CheckoutPaths, env: dict[str, str], folder: Path) -> Launch:
        first = self.invocation

        def files(tests: Iterable[str]) -> list[str]:
            return sorted({site.moved(str(self._file(test))) for test in tests})

        drawn = str(Random(f"{first.hash_seed} {request.conditions.seed}").randrange(1, 2**32))
        env = probe.inject(
            env,
            folder,
            drawn if request.conditions.seed else first.hash_seed,
            rerun=True,
            args=list(map(site.moved, first.args)),
            front=list(map(site.moved, first.front)),
            alias=[str(site.root), str(site.home)],
            select=None if request.select is None else list(map(str, request.select)),
            files=None if request.load is None else files(request.load),
            without=list(request.without),
            without_files=files(test for test in request.without if "::" not in test),
            expected=list(request.expected),
            skip=dict(request.skip),
            collect_only=request.collect_only,
            seeds={} if request.conditions.seed else self._seeds,
            test_timeout=request.test_timeout,
            preload=request.preload,
            hold=bool(request.hold),
            leaks=request.leaks,
        )
        python = [site.python or first.python, *first.flags, "-c"]
        return Launch(argv=[*python, _LAUNCHER], server=[*python, _PARENT], cwd=Path(site.moved(first.cwd)), env=env)

    def _file(self, test: str) -> Path:
        name = test.partition("::")[0]
        return self._files.get(name) or self.names_from / name

    def after(self, plan: RunPlan, recording: Recording) -> Pytest:
        return self

    def source(self, test: str) -> tuple[Path, str]:
        return self._file(test), test.partition("[")[0].rpartition("::")[2] if "::" in test else ""

    def typed_variables(self) -> Mapping[str, str]:
        return added_variables(self.env)

    def reproduce(self, tests: Sequence[str], home: Path, variables: Mapping[str, str], *, times: int = 1) -> str:
        files = [self._file(test) for test in tests]
        extra = ["-p", "no:randomly"] if len(tests) > 1 and "randomly_seed" in self._seeds else []
        first = replace(self.invocation, args=[*self.invocation.args, *extra])
        return commands.reproduce(first, self._targets, list(zip(tests, files, strict=True)), home, variables, times)
