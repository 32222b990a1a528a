"""Judges a failed gate, such as a coverage threshold: no worse than on the base is an alibi."""

from __future__ import annotations

from dataclasses import dataclass

from ci_alibi.model.gate import Reading
from ci_alibi.model.result import Finding, Origin, Problem
from ci_alibi.model.run import RunResult
from ci_alibi.verdict.findings import MORE_TIME

SET_UP = "Give `setup` (`--setup CMD`) the command that builds and installs the project, so that the base gets its own."
_MEET_IT = "Meet the threshold, or lower it."


@dataclass(frozen=True, kw_only=True)
class GateEvidence:
    here: Reading
    passed_here: frozenset[str] = frozenset()
    base: tuple[RunResult, ...] = ()
    control: RunResult | None = None
    """A run of the change in a copy, as the base's are."""
    set_in: str | None = None
    """A changed file that passes another value to `here.option`."""


def judge_gate(evidence: GateEvidence) -> Finding | Problem:
    here = evidence.here

    def blocked(why: str, remedy: str = "", origin: Origin = "unknown", other: float | None = None) -> Problem:
        return Problem(message=f"{_missed(here, other)} {why}", remedy=remedy, origin=origin)

    readings = [_reading(here, run) for run in evidence.base]
    for run, reading in zip(evidence.base, readings, strict=True):
        if not reading:
            return blocked(f"The base gives no figure to compare with. {_why_none(run)}", _remedy(run))
    base = _best(here, evidence.base)
    assert base
    there = _shown(here, base.value, here.value)
    if here.is_worse(here.value, base.value):
        return blocked(f"That is worse than on the base, which has {there}.", "", "introduced", base.value)
    if doubt := next((run.doubt for run in evidence.base if run.doubt), None):
        remedy = SET_UP if doubt.kind == "change" else _MEET_IT
        return blocked(f"The base has {there}, but that does not count. {doubt.text}", remedy)
    if not base.failed or here.is_worse(base.limit, here.limit):
        why = f"The base has {there}, but this change tightens the gate, which is {base.limit:g}{here.unit} there."
        return blocked(why, _MEET_IT, "introduced")
    if evidence.set_in:
        return blocked(f"The base has {there}, but this change sets {here.option} in {evidence.set_in}.", _MEET_IT)
    if needs_control(evidence):
        control = evidence.control
        if not (control and (again := _reading(here, control)) and not control.doubt):
            why = control.doubt.text if control and control.doubt else _why_none(control) if control else ""
            why = f"The base has {there} in a copy of the checkout, where this change gives no figure. {why}"
            return blocked(why.strip(), _remedy(control) if control else MORE_TIME)
        if here.is_worse(again.value, base.value):
            ours, theirs = _shown(here, again.value, base.value), _shown(here, base.value, again.value)
            return blocked(f"Measured alike, in copies of the checkout, this change has {ours} and the base {theirs}.")
    return Finding(
        test=here.gate,
        blocking=False,
        kind="consistent",
        origin="preexisting",
        alibi="broken-on-base",
        message=_missed(here, base.value),
        reason=f"The base has {there} and fails this gate too, so this change makes it no worse.",
    )


def needs_second_base_run(evidence: GateEvidence) -> bool:
    """A test that failed there by chance has lowered the base's figure."""
    failed = {test for run in evidence.base for test in run.recording.failures}
    return len(evidence.base) == 1 and bool(failed & evidence.passed_here) and _may_clear(evidence)


def needs_control(evidence: GateEvidence) -> bool:
    """A figure that beats the base's may owe that to the copy in which the base ran. An equal one cannot."""
    base = _best(evidence.here, evidence.base)
    return bool(base and base.value != evidence.here.value and _may_clear(evidence))


def _may_clear(evidence: GateEvidence) -> bool:
    here, base = evidence.here, _best(evidence.here, evidence.base)
    doubted = any(run.doubt for run in evidence.base)
    return bool(base and base.failed and not doubted and not here.is_worse(here.value, base.value))


def _reading(like: Reading, run: RunResult) -> Reading | None:
    """Only a run of every test gives a figure."""
    recording = run.recording
    crashed = any(attempt.crashed for attempt in recording.attempts.values())
    if run.status is None or not recording.ending or recording.unrun or recording.unloaded or crashed:
        return None
    return next((each for each in recording.readings if each.gate == like.gate), None)


def _best(like: Reading, runs: tuple[RunResult, ...]) -> Reading | None:
    found = [reading for run in runs if (reading := _reading(like, run))]
    return max(found, key=lambda each: each.value if like.is_minimum else -each.value, default=None)


def _why_none(run: RunResult) -> str:
    recording = run.recording
    if recording.unloaded:
        return f"{recording.unloaded[0]} does not load there."
    if run.status is None or not recording.ending or recording.unrun or not recording.attempts:
        return run.trouble or "Its run ended early."
    return "Its run has no such gate, or measured nothing."


def _remedy(run: RunResult) -> str:
    return MORE_TIME if run.out_of_time else _MEET_IT


def _missed(here: Reading, other: float | None) -> str:
    value = _shown(here, here.value, here.limit if other in (None, here.value) else other)
    return (
        f"{here.what} is {'below' if here.is_minimum else 'above'} its threshold of {here.limit:g}{here.unit}: {value}."
    )


def _shown(reading: Reading, figure: float, other: float | None) -> str:
    """With enough digits to tell it from the other."""
    digits = next((n for n in range(2, 9) if other is None or round(figure, n) != round(other, n)), 2)
    return f"{figure:.{digits}f}".rstrip("0").rstrip(".") + reading.unit
