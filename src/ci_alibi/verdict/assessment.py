"""Weighs all that is known about a failure: a verdict, or the runs that would get closer to one.

Runs alone are cheap, and runs in order are what the job really does. Where a replay is quick, it decides.
Elsewhere runs alone decide what blocks, and a replay must agree before anything is cleared.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ci_alibi.model.evidence import Evidence
from ci_alibi.model.result import Kind, Setting, Side
from ci_alibi.verdict import history, rule
from ci_alibi.verdict.comparison import Conclusion, compare, score, ways

Need = tuple[Setting, Side]
_TELLING_RUNS = 3


@dataclass(frozen=True)
class Verdict:
    reading: Conclusion
    setting: Setting
    """The setting whose runs gave the reading."""


def needs(case: Evidence) -> list[Need]:
    """The runs to make next. None once the verdict is in."""
    step = _assess(case, spent=False)
    return _to_tell_kind(case, step) if isinstance(step, Verdict) else step


def conclude(case: Evidence) -> Verdict:
    """The verdict, when no more runs are needed or can be had."""
    step = _assess(case, spent=False)
    verdict = step if isinstance(step, Verdict) else _assess(case, spent=True)
    assert isinstance(verdict, Verdict)
    return verdict


def _assess(case: Evidence, *, spent: bool) -> Verdict | list[Need]:
    recorded = history.on_record(case)
    if recorded in ("consistent", "order-dependent") and (step := _by_the_record(case, recorded, spent)):
        return step
    step = _in(case, "in-order", spent) if case.quick_replay else _alone_first(case, spent)
    if (
        recorded == "unknown"
        and isinstance(step, Verdict)
        and step.reading in (Conclusion.NO_BASE, Conclusion.DOUBTFUL_BASE)
    ):
        return Verdict(Conclusion.RECORDED, step.setting)
    return _beneath_pollution(case, step, spent) if step == Verdict(Conclusion.BROKEN_ON_BOTH, "in-order") else step


def _by_the_record(case: Evidence, recorded: Kind, spent: bool) -> Verdict | list[Need]:
    """The record may be of an outage that is over, so it is checked against one run of the base where that is cheap."""
    alone = score(case.alone.head)
    setting: Setting = "in-order" if case.quick_replay else "alone"
    checkable = not case.no_base and (case.quick_replay or recorded == "consistent")
    wanted: list[Need] = [] if case.alone.head else [("alone", "head")]
    wanted += [(setting, "base")] if checkable and not case.trial(setting).base else []
    if wanted:
        return [] if spent else wanted
    agrees = alone.runs and (alone.failed == 0) == (recorded == "order-dependent")
    return Verdict(Conclusion.RECORDED, "alone") if agrees else []


def _beneath_pollution(case: Evidence, verdict: Verdict | list[Need], spent: bool) -> Verdict | list[Need]:
    """A polluter that both commits have can make a test fail before it gets to what the change broke."""
    alone = case.alone
    failures = [failure for attempt in alone.head for failure in attempt.failures]
    if not score(alone.head).runs and len(alone.head) < _TELLING_RUNS:
        return Verdict(Conclusion.NOT_SETTLED, "alone") if spent else [("alone", "head")]
    if not failures or (ways(alone.base).cover(failures) and not score(alone.base).passed):
        return verdict
    step = compare(replace(case, first=next(each for each in alone.head if each.failed)), alone, spent=spent)
    if isinstance(step, Conclusion):
        return verdict if step.clears else Verdict(step, "alone")
    return [("alone", side) for side in step]


def _in(case: Evidence, setting: Setting, spent: bool, *, confirming: bool = False) -> Verdict | list[Need]:
    step = compare(case, case.trial(setting), spent=spent, confirming=confirming)
    return Verdict(step, setting) if isinstance(step, Conclusion) else [(setting, side) for side in step]


def _alone_first(case: Evidence, spent: bool) -> Verdict | list[Need]:
    head = score(case.alone.head)
    if head.failed >= _TELLING_RUNS and not ways(case.alone.head).cover(case.first.failures):
        return _in(case, "in-order", spent)  # Alone it fails for some other reason.
    replays = score(case.in_order.head)
    if head.passed >= _TELLING_RUNS and not head.failed and replays.failed and not replays.passed:
        # It seems to depend on order, of which more runs alone say nothing.
        return _in(case, "in-order", spent) if spent or replays.runs > 1 else [("in-order", "head")]
    step = _in(case, "alone", spent)
    if isinstance(step, Verdict):
        if step.reading is Conclusion.NO_RERUN:
            return _in(case, "in-order", spent)
        return _confirmed(case, step, spent) if step.reading.clears else step
    # Breadth first: once it looks like an alibi, do not leave the replay until the budget is gone.
    if head.runs >= 2 and not (case.in_order.head or case.in_order.base):
        step += [("in-order", "head")] if head.passed else [("in-order", "base")] * bool(score(case.alone.base).failed)
    return step


def _confirmed(case: Evidence, alone: Verdict, spent: bool) -> Verdict | list[Need]:
    replays = case.in_order
    if alone.reading is Conclusion.BROKEN_ON_BOTH:
        if not replays.base:
            return Verdict(Conclusion.NOT_SETTLED, "in-order") if spent else [("in-order", "base")]
        sound = all(attempt.failed and not attempt.doubt for attempt in replays.base)
        sound &= case.first.recovered or not any(attempt.recovered for attempt in replays.base)
        if sound and ways(replays.base).cover(case.first.failures):
            return alone
        return _in(case, "in-order", spent)
    flaky_alone = alone.reading is not Conclusion.QUIET
    if flaky_alone and score(replays.head).passed:
        return alone
    if flaky_alone and len(replays.head) < _TELLING_RUNS and not spent:
        return [("in-order", "head")]
    if score(replays.head).passed and not spent and _replays_are_too_slow(case):
        return [("alone", "head")]  # One failure alone would show that it needs no order.
    step = _in(case, "in-order", spent, confirming=True)
    return alone if step == Verdict(Conclusion.QUIET, "in-order") else step


def _replays_are_too_slow(case: Evidence) -> bool:
    """One has failed, and the budget cannot pay for those that would show this to be rare."""
    replays = score(case.in_order.head)
    return bool(replays.failed) and not rule.may_show_rare(replays, case.runs_left(case.in_order))


def _to_tell_kind(case: Evidence, verdict: Verdict) -> list[Need]:
    alone, in_order = score(case.alone.head), score(case.in_order.head)
    if verdict.reading in (Conclusion.NO_RERUN, Conclusion.RECORDED, Conclusion.NOT_SETTLED) or in_order.passed:
        return []
    if not alone.failed and len(case.alone.head) < _TELLING_RUNS:
        return [("alone", "head")]
    if not alone.failed and len(case.in_order.head) < _TELLING_RUNS:
        return [("in-order", "head")]
    if verdict == Verdict(Conclusion.WORSE, "in-order") and not alone.passed and not case.alone.base:
        return [("alone", "base")]
    return []


def kind(case: Evidence) -> Kind:
    alone, in_order = score(case.alone.head), score(case.in_order.head)
    if in_order.passed or (alone.passed and alone.failed):
        return "flaky"
    if alone.passed:
        return "order-dependent" if in_order.failed else "unknown"
    if masked_on_base(case):
        return "order-dependent"
    return "consistent" if alone.failed or in_order.failed else "unknown"


def masked_on_base(case: Evidence) -> bool:
    """It fails alone on both commits, and on the base some earlier test makes it pass."""
    alone, in_order = score(case.alone.base), score(case.in_order.base)
    fails_alone = alone.failed and not alone.passed and ways(case.alone.base).cover(case.first.failures)
    return bool(fails_alone and in_order.passed and not in_order.failed)
