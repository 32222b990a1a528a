"""Reads the reruns of one test in one setting: what they show, or which commit to run next."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from ci_alibi.model.evidence import Attempt, Case, Trial
from ci_alibi.model.result import Side
from ci_alibi.verdict import precedent, rule
from ci_alibi.verdict.rule import Score
from ci_alibi.verdict.signature import Ways

Sides = tuple[Side, ...]
VOID_RUNS = 2


class Reading(Enum):
    QUIET = auto()
    """It never failed again."""
    FLAKY_ON_BOTH = auto()
    PASSES = auto()
    """It passed here, and there is no usable base."""
    BROKEN_ON_BOTH = auto()
    RECORDED = auto()
    """Trunk history has the same failure on the base."""
    NEW = auto()
    """The base lacks it, skips it or expects it to fail."""
    WORSE = auto()
    DIFFERENT = auto()
    NO_BASE = auto()
    """It never passed, and there is no usable base."""
    DOUBTFUL_BASE = auto()
    """It failed alike on a base that could not be verified."""
    NO_RERUN = auto()
    OUT_OF_TIME = auto()

    @property
    def clears(self) -> bool:
        return self in (Reading.QUIET, Reading.FLAKY_ON_BOTH, Reading.PASSES, Reading.BROKEN_ON_BOTH, Reading.RECORDED)


def score(attempts: Sequence[Attempt]) -> Score:
    failed = sum(attempt.failed for attempt in attempts)
    return Score(failed, failed + sum(attempt.passed for attempt in attempts))


def ways(attempts: Sequence[Attempt]) -> Ways:
    return Ways(failure for attempt in attempts for failure in attempt.failures)


def base_gap(trial: Trial) -> Attempt | None:
    """The attempt which shows that the base does not run this test for real."""
    gaps = [attempt for attempt in trial.base if attempt.outcome in ("absent", "skipped", "xfailed")]
    if gaps and not score(trial.base).runs and (len(gaps) > 1 or gaps[0].outcome != "skipped"):
        return gaps[0]
    return None


def compare(case: Case, trial: Trial, *, spent: bool, known_on_base: bool = False) -> Reading | Sides:
    """With `spent`, no more runs can be had, and the answer is always a Reading."""
    head = score(trial.head)
    if _mostly_void(trial.head, head):
        return Reading.NO_RERUN
    if base_gap(trial):
        return Reading.NEW if spent or head.passed or head.runs >= rule.ALIKE_RUNS else ("head",)
    on_base = _relevant(case, trial)
    base = score(on_base)
    if case.no_base or (not base.runs and _mostly_void(trial.base, base)):
        return _without_base(trial, head, spent)
    spent = spent or _mostly_void(trial.base, base)
    if not head.runs or not (base.runs or (known_on_base and not head.failed)):
        wanted: Sides = ("head",) if known_on_base and not head.runs else _lagging(head, base)
        return Reading.OUT_OF_TIME if spent else wanted
    if not base.failed:
        if head.failed and precedent.flaky_as_on_trunk(case, trial.head, head, base):
            return Reading.FLAKY_ON_BOTH
        return _base_never_failed(trial, head, base, spent)
    return _base_failed_too(case, trial, on_base, spent)


def _mostly_void(attempts: Sequence[Attempt], counted: Score) -> bool:
    return len(attempts) - counted.runs >= counted.runs + VOID_RUNS


def _relevant(case: Case, trial: Trial) -> list[Attempt]:
    """An unverified base that fails in some other way may only lack what the change installs. That shows nothing."""
    here = [case.first, *trial.head]
    return [
        attempt
        for attempt in trial.base
        if not (attempt.failed and attempt.note)
        or any(ways([attempt]).cover(own.failures) for own in here if own.failed)
    ]


def _lagging(head: Score, base: Score) -> Sides:
    return ("head", "base") if head.runs == base.runs else ("head",) if head.runs < base.runs else ("base",)


def _enough_passing(trial: Trial, head: Score) -> bool:
    return head.runs >= rule.QUIET_RUNS or (trial.seconds >= rule.PATIENCE_S and head.runs >= trial.least)


def _without_base(trial: Trial, head: Score, spent: bool) -> Reading | Sides:
    if head.passed:
        return Reading.PASSES
    if spent or (head.runs >= 2 and _enough_passing(trial, head)):
        return Reading.NO_BASE if head.runs else Reading.OUT_OF_TIME
    return ("head",)


def _base_never_failed(trial: Trial, head: Score, base: Score, spent: bool) -> Reading | Sides:
    if not head.failed:
        return Reading.QUIET if spent or _enough_passing(trial, head) else ("head",)
    if rule.clearly_more_often(head, base):
        return Reading.WORSE
    if spent:
        return Reading.WORSE if rule.chance(head, base) <= rule.LEANING_CHANCE else Reading.OUT_OF_TIME
    return _lagging(head, base)


def _base_failed_too(case: Case, trial: Trial, on_base: Sequence[Attempt], spent: bool) -> Reading | Sides:
    head, base, known = score(trial.head), score(on_base), ways(on_base)
    novel = sum(not known.cover(attempt.failures) for attempt in trial.head if attempt.failed)
    # The first failure is no sample. If it never comes back with those values, it is like any failure seen once.
    seen_once = head.passed and known.resemble(case.first.failures)
    if novel or not (known.cover(case.first.failures) or seen_once):
        # The base may yet fail that way too, if the test has several ways to fail.
        sure = rule.clearly_more_often(Score(novel, head.runs), Score(0, base.runs))
        exhausted = base.failed >= rule.QUIET_RUNS or base.runs >= rule.MOST_RUNS
        return Reading.DIFFERENT if sure or exhausted or spent else _lagging(head, base)
    if rule.clearly_more_often(head, base):
        return Reading.WORSE
    luck = rule.chance(head, base)
    if spent and luck <= rule.LEANING_CHANCE:
        return Reading.OUT_OF_TIME
    if not (spent or _settled(trial, head, base, luck)):
        return _lagging(head, base)
    doubtful = any(attempt.failed and attempt.note for attempt in on_base)
    if head.passed:
        return Reading.PASSES if doubtful else Reading.FLAKY_ON_BOTH
    if base.passed and spent:
        return Reading.OUT_OF_TIME
    return Reading.DOUBTFUL_BASE if doubtful else Reading.BROKEN_ON_BOTH


def _settled(trial: Trial, head: Score, base: Score, luck: float) -> bool:
    fewest = min(head.runs, base.runs)
    if not head.passed:
        return fewest >= (rule.MOST_RUNS if base.passed else rule.ALIKE_RUNS)
    enough = fewest >= rule.QUIET_RUNS or (trial.seconds >= rule.PATIENCE_S and fewest >= rule.ALIKE_RUNS)
    return (enough and luck > rule.SUSPECT_CHANCE) or fewest >= rule.MOST_RUNS
