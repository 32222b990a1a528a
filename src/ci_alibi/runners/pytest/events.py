"""Reads the probe's events into a Recording."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ci_alibi.model.evidence import PASSED, Attempt, Failure
from ci_alibi.model.recording import Ending, Leak, Recording
from ci_alibi.runners.probe import Event, events
from ci_alibi.runners.pytest.failures import Translator, is_summary
from ci_alibi.runners.pytest.invocation import Invocation, invocations
from ci_alibi.system.masking import learn_variables

_MEANINGS = {
    2: "pytest was interrupted.",
    3: "pytest had an internal error.",
    4: "pytest could not start: see its message about the command line or conftest.py.",
    5: "pytest collected no tests.",
}


def collected_by(process: Path) -> list[str]:
    return next(list(event["tests"]) for event in events(process) if event["event"] == "collected")


def read_recording(
    main: Invocation, status: int | None, translator: Translator, restore: Callable[[str], str] = str
) -> Recording:
    """Read one pytest with its xdist workers. `restore` turns a path of the run into the user's."""
    recording = Recording()
    workers = [each for each in invocations(main.process.parent) if each.parent == main.process.name]
    for each in [*workers, main]:
        own = replace(translator, noise=replace(translator.noise, pid=each.pid))
        _Reader(recording, own, restore, is_main=each is main).read(each.process, status if each is main else None)
    return replace(recording, folders=frozenset(name for name, path in recording.files.items() if path.is_dir()))


class _Reader:
    def __init__(
        self, recording: Recording, translator: Translator, restore: Callable[[str], str], *, is_main: bool
    ) -> None:
        self._to = recording
        self._translator = translator
        self._restore = restore
        self._is_main = is_main
        self._order: list[str] = []
        self._running: str | None = None
        self._error: str | None = None

    def read(self, process: Path, status: int | None) -> None:
        for event in events(process):
            getattr(self, f"_on_{event['event']}")(event)
        if self._running is not None:
            self._record(self._running, Attempt("failed", (self._sudden_end(process, status),)))
        if self._order:
            self._to.orders.append(list(dict.fromkeys(self._order)))

    def _sudden_end(self, process: Path, status: int | None) -> Failure:
        if self._error is not None:  # pytest.exit() or KeyboardInterrupt
            return self._translator.from_probe({"phase": "crash", "message": f"It stopped pytest. {self._error}"})
        dump = process.with_suffix(".stack").read_text(encoding="utf-8", errors="replace")
        return self._translator.from_crash(dump, status)

    def _record(self, test: str, attempt: Attempt, *, retried: bool = False) -> None:
        earlier = self._to.attempts.get(test)
        if earlier is None or (attempt.failed and not earlier.failed):
            self._to.attempts[test] = attempt
        if retried:
            self._to.final.pop(test, None)
        elif self._to.final.get(test) != "failed":
            self._to.final[test] = attempt.outcome

    def _attempt(self, event: Event) -> Attempt:
        if event["outcome"] not in ("failed", "retried"):
            return PASSED if event["outcome"] == "passed" else Attempt(event["outcome"])
        failures = [each for each in event["failures"] if not is_summary(each["message"])] or event["failures"]
        return Attempt("failed", tuple(map(self._translator.from_probe, failures)))

    def _on_session(self, event: Event) -> None:
        pass

    def _on_configured(self, event: Event) -> None:
        self._to.distributed |= event["distributes"]
        self._to.shuffled |= event["shuffles"]

    def _on_collecting(self, event: Event) -> None:
        self._running = event["test"]
        self._to.files[event["test"]] = Path(self._restore(event["file"]))

    def _on_loaded(self, event: Event) -> None:
        self._running = None
        test = event["test"] or "."
        if (file := test.partition("::")[0]) not in self._to.files:
            self._to.files[file] = Path(self._restore(event["file"]))
        if event["outcome"] == "passed":
            self._to.loaded.add(test)
        else:
            self._record(test, self._attempt(event))

    def _on_collected(self, event: Event) -> None:
        learn_variables(event["env"])  # A conftest.py may have loaded some from a file.
        self._to.collected = event["tests"]
        self._to.missing = event["missing"]
        self._to.files.update({name: Path(self._restore(file)) for name, file in event["files"].items()})

    def _on_imported(self, event: Event) -> None:
        self._to.imports = tuple(event["modules"])

    def _on_changed(self, event: Event) -> None:
        tidy = self._translator.tidy
        changes = [Leak(tidy(what), old and tidy(old), new and tidy(new)) for what, old, new in event["changes"]]
        for test in event["tests"]:
            self._to.leaks.setdefault(test, []).extend(changes)

    def _on_start(self, event: Event) -> None:
        self._running = event["test"]
        self._order.append(event["test"])

    def _on_end(self, event: Event) -> None:
        self._running = None
        self._to.seconds[event["test"]] = event["seconds"]
        self._record(event["test"], self._attempt(event), retried=event["outcome"] == "retried")

    def _on_gates(self, event: Event) -> None:
        if self._is_main:
            self._to.gates, self._to.coverage_gate = event["hidden"], event["coverage"]

    def _on_exit(self, event: Event) -> None:
        self._error = event["error"]
        if not self._is_main:
            return
        status, recording = event["status"], self._to
        failed = "failed" in recording.final.values()
        stopped_early = failed and (event.get("stopped") or recording.unloaded)
        if event.get("stopped") and recording.unloaded:  # Then `collected` lacks their tests.
            recording.gates.append("the files that come after it")
        explained = status == 0 or (status == 1 and failed) or (status == 2 and bool(stopped_early))
        detail = event["error"] or _MEANINGS.get(
            status, "A plugin or conftest.py set it. See the end of pytest's output."
        )
        if event.get("unexplained", 0) > 0 and not recording.unrun:
            explained = False
            detail = "Coverage is below its threshold." if recording.coverage_gate else "A plugin failed the run."
        recording.ending = Ending(
            status=status, explained=explained and not event["error"], detail=self._translator.tidy(detail)
        )
