"""Weighs trunk history, which speaks only for the same job and the very same failure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.model.evidence import Attempt, Evidence, Reruns
from ci_alibi.model.history import Rate, TestHistory
from ci_alibi.model.result import Finding, Kind
from ci_alibi.verdict import rule
from ci_alibi.verdict.rule import Score
from ci_alibi.verdict.signature import KnownFailures, fingerprints

_SIGHTINGS_OF_A_FLAKE = 2
_GAPS_THAT_MEAN_FIXED = 3


def most_telling(evidence: Evidence) -> Attempt:
    """A report keeps less of a failure than the probe does, so prefer a rerun that failed the same way."""
    if any(failure.place is not None for failure in evidence.first.failures):
        return evidence.first
    reruns = (attempt for attempt in [*evidence.in_order.head, *evidence.alone.head] if attempt.failed)
    return next(
        (each for each in reruns if KnownFailures(each.failures).cover(evidence.first.failures)), evidence.first
    )


def recorded_kind(record: TestHistory, signature: Sequence[str]) -> Kind | None:
    """How the base failed in just this way, if that was no matter of luck. `unknown`: it was hardly rerun there."""
    if not record.always_failed_on_base(signature):
        return None
    kinds = {failure.kind for failure in record.base_failures}
    reruns = sum(tally.failed for failure in record.base_failures for tally in failure.evidence)
    if "unknown" not in kinds and reruns >= rule.ALIKE_RUNS:
        return "order-dependent" if "order-dependent" in kinds else "consistent"
    comes_and_goes = any(rate.flaky or rate.failed > record.streak for rate in record.rates)
    comes_and_goes |= bool(record.failed_later or (record.cured_in and record.streak == 1))
    return None if comes_and_goes and record.streak < rule.ALIKE_RUNS else "unknown"


def on_record(evidence: Evidence) -> Kind | None:
    """The same for a test that was rerun, unless a rerun on either commit contradicts the record."""
    telling = most_telling(evidence)
    if telling.doubt or not evidence.history.base_failures:  # With a doubt, it is too vague to compare.
        return None
    seen = [failure for attempt in [*evidence.alone.head, *evidence.in_order.head] for failure in attempt.failures]
    kind = (
        recorded_kind(evidence.history, fingerprints(telling.failures))
        if KnownFailures(telling.failures).cover(seen)
        else None
    )
    on_base = evidence.in_order.base if kind == "order-dependent" else evidence.alone.base + evidence.in_order.base
    denied = any(
        each.outcome in ("passed", "absent")
        or (each.failed and not each.doubt and not KnownFailures(each.failures).cover(telling.failures))
        for each in on_base
    )
    return None if denied else kind


def known_flake(record: TestHistory, signature: Sequence[str]) -> Rate | None:
    rate = record.rate(signature)
    current = rate and rate.quiet * rate.failed <= _GAPS_THAT_MEAN_FIXED * rate.runs
    return rate if rate and current and rate.flaky >= _SIGHTINGS_OF_A_FLAKE else None


def is_known_flake(evidence: Evidence) -> bool:
    return bool(known_flake(evidence.history, fingerprints(most_telling(evidence).failures)))


def flaky_as_on_trunk(evidence: Evidence, reruns: Reruns, head: Score, base: Score, *, out_of_time: bool) -> bool:
    """A rare flake may never show in the base's reruns. The trunk's runs can stand in for more of them."""
    streak = [attempt.passed for attempt in reruns.head[-rule.KNOWN_FLAKE_RUNS :]] == [True] * rule.KNOWN_FLAKE_RUNS
    enough = head.runs >= rule.CLEARING_RUNS or (streak and (out_of_time or reruns.seconds >= rule.SLOW_S))
    if not (evidence.history.rates and head.passed and enough):
        return False
    failures = [attempt for attempt in [most_telling(evidence), *reruns.head] if attempt.failed]
    rates = [known_flake(evidence.history, fingerprints(attempt.failures)) for attempt in failures]
    if not (rates[0] and all(rates)):
        return False
    return rule.chance(head, Score(rates[0].flaky + base.failed, rates[0].runs + base.runs)) > rule.SUSPECT_CHANCE


def excused_by_record(finding: Finding, record: TestHistory, kind: Kind) -> Finding:
    return replace(
        finding,
        blocking=False,
        kind=kind,
        origin="preexisting",
        alibi="polluted-on-base" if kind == "order-dependent" else "broken-on-base",
        culprits=record.base_failures[0].culprits,
        reason="This job's recorded run of the base commit failed it in the same way.",
        remedy="",
    )


def by_record_alone(finding: Finding, record: TestHistory) -> Finding:
    """Being a known flake excuses nothing by itself: the test may now fail every time."""
    if known_flake(record, finding.signature) and not finding.blocking:
        return replace(finding, origin="preexisting")
    if finding.blocking and (kind := recorded_kind(record, finding.signature)):
        return excused_by_record(finding, record, kind)
    if finding.blocking and record.on_base == "did-not-fail" and not record.rates:
        reason = (
            f"It did not fail in this job's recorded run of the base commit, nor lately before it. {finding.reason}"
        )
        return replace(finding, origin="introduced", reason=reason)
    if finding.blocking and record.on_base == "failed":
        doubt = "The base's recorded run failed it too, but not surely in the same way, or only now and then."
        return replace(finding, reason=f"{doubt} {finding.reason}")
    return finding


def with_history(finding: Finding, record: TestHistory) -> Finding:
    """Add what the reader may want to know."""
    news, remedy = "", finding.remedy
    if rate := known_flake(record, finding.signature):
        news = f" On the trunk it failed this way in {rate.failed} of the last {rate.runs} runs."
    elif not finding.blocking and record.failing_since and record.always_failed_on_base(finding.signature):
        news = f" The trunk has failed it since {record.failing_since[:10]}{'' if record.last_good else ' or earlier'}."
        remedy = f"A rebase would cure it: it is fixed from {record.cured_in[:10]} on." if record.cured_in else remedy
    return replace(finding, reason=finding.reason + news, remedy=remedy)
