"""Reads the events of the gate, or of the probe in unittest, into a Recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ci_alibi.model.evidence import UNTOLD, Attempt, Failure
from ci_alibi.model.recording import Ending, Recording
from ci_alibi.runners.probe import Event, events
from ci_alibi.runners.pytest.failures import MOST_MESSAGE, Translator


@dataclass(frozen=True, kw_only=True)
class Start:
    """How a runner was started."""

    process: Path
    tool: str
    argv: list[str]
    cwd: str
    env: dict[str, str]
    since: float
    pid: int = 0
    """0 for a gate, which holds nothing that a rerun could need, and so can always wait for the verdict."""
    path: tuple[str, ...] = ()
    hash_seed: str | None = None
    seed: int = 0
    """`Tool.seed`."""
    call: int = 0
    """How many times that process had called unittest before."""


def read_start(process: Path) -> Start | None:
    first = next(iter(events(process)), None)
    return Start(process=process, **{key: first[key] for key in first.keys() - {"event"}}) if first else None


def read_recording(process: Path, status: int | None, translator: Translator, failing_status: int) -> Recording:
    recording, running, ended = Recording(orders=[[]]), None, None
    for event in events(process):
        match event["event"]:
            case "collected":
                recording.collected = event["tests"]
            case "start":
                running = event["test"]
            case "end":
                running = None
                recording.seconds[event["test"]] = event["seconds"]
                _record(recording, event["test"], attempt(event["outcome"], event["failures"], translator))
                if event.get("recovered"):
                    recording.final[event["test"]] = "passed"
            case "group" if event["failures"] or "outcome" in event:
                _record(
                    recording, event["test"], attempt(event.get("outcome", "failed"), event["failures"], translator)
                )
            case "group":
                recording.loaded.add(event["test"])
            case "exit":
                ended = event
    if running:
        dump = process.with_suffix(".stack").read_text(encoding="utf-8", errors="replace")
        recording.seconds[running] = 0.0
        _record(recording, running, Attempt("failed", (translator.from_crash(dump, status),)))
    recording.attempts |= {test: _numbered(each) for test, each in recording.failures.items()}
    recording.orders = [list(recording.seconds)] * bool(recording.seconds)
    if ended:
        recording.gates = ended.get("gates", [])
        own = ended["status"] == failing_status or failing_status == 0
        explained = not ended["status"] or (own and "failed" in recording.final.values() and not ended["trouble"])
        recording.ending = Ending(status=ended["status"], explained=explained, detail=translator.tidy(ended["trouble"]))
    return recording


def _numbered(failed: Attempt) -> Attempt:
    """Tests that share a name are one test. Five of them failing alike is not the same as one."""
    seen: Counter[object] = Counter()
    failures = []
    for failure in failed.failures:
        seen[key := (failure.gist, failure.place, failure.behind)] += 1
        failures.append(replace(failure, phase=f"{failure.phase} {seen[key]}") if seen[key] > 1 else failure)
    return replace(failed, failures=tuple(failures))


def _record(recording: Recording, test: str, new: Attempt) -> None:
    earlier = recording.attempts.get(test)
    if earlier and earlier.failed:
        new = replace(earlier, failures=earlier.failures + new.failures)
    recording.attempts[test], recording.final[test] = new, new.outcome


def attempt(outcome: Any, failures: Iterable[Event], translator: Translator) -> Attempt:
    """The doubt keeps a failure on the base from counting: "exit status 1" is the same whatever went wrong."""
    told = all(each["message"] for each in failures)
    return Attempt(outcome, tuple(_failure(each, translator) for each in failures), None if told else UNTOLD)


def _failure(event: Event, translator: Translator) -> Failure:
    gist = translator.noise.gist
    message = "\n".join(filter(None, [event.get("label"), event["message"]])) or "It failed, and did not say how."
    stack: list[Any] = [(own, *rest) for file, *rest in event.get("stack", ()) if (own := translator.locate(file))]
    lines = [f"{file}:{line}{name and f' in {name}'}\n    {source}".rstrip() for file, line, name, source in stack]
    behind = event.get("behind", [])
    excerpt = "\n".join([*lines, message, *event.get("remarks", ()), *(f"Behind it: {text}" for text in behind[:3])])
    return Failure(
        phase=event["phase"],
        message=translator.tidy(message)[:MOST_MESSAGE],
        gist=gist(message),
        exception=event.get("exception"),
        place=tuple(map(gist, event["place"])) if "place" in event else None,
        behind=(*sorted(map(gist, behind)), *map(gist, event.get("unseen", ()))),
        excerpt=translator.tidy(excerpt)[:MOST_MESSAGE],
        file=stack[-1][0] if stack else None,
        line=stack[-1][1] if stack else None,
    )
