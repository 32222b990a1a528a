"""Puts a verdict into words."""

from __future__ import annotations

from dataclasses import replace
from math import ceil

from ci_alibi.model.evidence import UNTOLD, Attempt, Doubt, Evidence, Reruns
from ci_alibi.model.result import Finding, Origin, Setting, Side, Tally
from ci_alibi.verdict import history, rule, signature
from ci_alibi.verdict.assessment import Verdict, kind, masked_on_base
from ci_alibi.verdict.comparison import Conclusion, base_gap, only_retries_differ, score, ways

MORE_TIME = "Raise `budget` (`--budget SECONDS`) to allow more runs."
_SETTINGS: tuple[Setting, ...] = ("alone", "in-order")
_SIDES: tuple[Side, ...] = ("head", "base")
_GAPS: dict[str, tuple[Origin, str]] = {
    "absent": ("introduced", "The base does not have this test, and a new test has to pass."),
    "xfailed": ("introduced", "The base expects this test to fail, and this change expects it to pass."),
    "skipped": ("unknown", "The base skips this test, and a skip is no evidence."),
}

_SET_UP = "Give `base-setup` (`--base-setup CMD`) a command that builds and installs the base from its checkout."
_ONLY_A_SERIES = (
    f"Not settled: it passes and fails here, and with no base only {rule.QUIET_RUNS} passes in a row clear it."
)
_COMPARE = "Give Alibi a base that it can run, so that it can compare the two, or fix or disable the test."
_TIDY_UP = "Have the test that writes the file remove it, or put it in the temporary folder."


def unexamined(test: str, first: Attempt, reason: str = "", remedy: str = "") -> Finding:
    """A failure as the first run left it. It blocks."""
    finding = Finding(test=test, blocking=True, reason=reason, remedy=remedy)
    if not first.failures:
        return finding
    failure = first.failures[0]
    return replace(
        finding,
        message=failure.message,
        excerpt=failure.excerpt,
        cause=signature.cause(test, failure),
        signature=signature.fingerprints(first.failures),
        file=failure.file,
        line=failure.line,
    )


def finding(case: Evidence, verdict: Verdict) -> Finding:
    shown = history.most_telling(case)
    if verdict.reading is Conclusion.DIFFERENT:
        shown = _new_error_first(shown, case.trial(verdict.setting))
    draft = replace(unexamined(case.test, shown), kind=kind(case), evidence=tallies(case))
    if verdict.reading is Conclusion.RECORDED:
        recorded = history.on_record(case)
        found = history.excused_by_record(
            draft, case.past, recorded if recorded and recorded != "unknown" else draft.kind
        )
    elif verdict.reading.clears:
        found = _excused(draft, case, verdict)
    else:
        origin, reason, remedy = _charge(case, verdict)
        found = replace(draft, origin=origin, reason=reason, remedy=remedy)
    return history.with_history(found, case.past)


def tallies(case: Evidence) -> tuple[Tally, ...]:
    scores = [(setting, side, score(case.trial(setting).on(side))) for setting in _SETTINGS for side in _SIDES]
    return tuple(
        Tally(side=side, setting=setting, failed=failed, runs=runs) for setting, side, (failed, runs) in scores if runs
    )


def _excused(draft: Finding, case: Evidence, verdict: Verdict) -> Finding:
    trial = case.trial(verdict.setting)
    origin: Origin = "unknown"
    alibi = "flaky"
    if verdict.reading is Conclusion.BROKEN_ON_BOTH:
        polluted = draft.kind == "order-dependent"
        origin, alibi = "preexisting", "polluted-on-base" if polluted else "broken-on-base"
        reason = "It fails on the base in the same way."
        if polluted:
            reason = "It passes alone and fails after earlier tests, and the base does the same."
    elif verdict.reading is Conclusion.FLAKY_ON_BOTH:
        origin, reason = "preexisting", "It passes on this very commit, and fails now and then on the base too."
    elif verdict.reading is Conclusion.RARE:
        reason = (
            "It fails seldom on this very commit, and did not fail on the base. "
            f"The runs rule out a failure rate of {rule.NEW_FLAKE_RATE:.0%}, and not a smaller rise."
        )
    else:
        reason = "It failed once, and passed every rerun of this very commit."
        if not score(trial.base).runs:
            reason += f" {_why_no_base(case, trial)}"
    return replace(draft, blocking=False, origin=origin, alibi=alibi, reason=reason)


def _charge(case: Evidence, verdict: Verdict) -> tuple[Origin, str, str]:
    trial = case.trial(verdict.setting)
    match verdict.reading:
        case Conclusion.NEW:
            gap = base_gap(trial)
            assert gap
            return (*_GAPS[gap.outcome], "")
        case Conclusion.WORSE:
            return "introduced", _how_worse(case, trial), ""
        case Conclusion.DIFFERENT:
            return "introduced", f"It fails on the base too, but {_on_base_only(case, trial)}", ""
        case Conclusion.NO_BASE:
            how = _ONLY_A_SERIES if score(trial.head).passed else "It failed every rerun."
            return "unknown", f"{how} {_why_no_base(case, trial)}", _COMPARE if score(trial.head).passed else ""
        case Conclusion.DOUBTFUL_BASE if _doubt_on_base(trial) == UNTOLD:
            return "unknown", f"It fails on the base too. {UNTOLD.text}", "Have the test print what went wrong."
        case Conclusion.DOUBTFUL_BASE:
            why = _why_no_base(case, trial)
            remedy = _TIDY_UP if _doubt_on_base(trial).kind == "leftover" else _SET_UP
            return "unknown", f"It fails on the base in the same way, but that does not count. {why}", remedy
        case Conclusion.NO_RERUN:
            last = next(attempt for attempt in reversed(trial.head) if not (attempt.passed or attempt.failed))
            why = "The rerun did not find it." if last.outcome == "absent" else "The rerun skipped it."
            why = last.doubt.text if last.doubt else why
            return "unknown", f"No rerun of it counts. {why}", ""
    lacking, runs = _what_would_settle(case, verdict)
    return "unknown", f"Not settled within the budget. {lacking}", more_time(trial, runs)


def _new_error_first(attempt: Attempt, trial: Reruns) -> Attempt:
    known = ways(trial.base)
    attempt = next((each for each in [attempt, *trial.head] if not known.cover(each.failures)), attempt)
    return replace(attempt, failures=tuple(sorted(attempt.failures, key=lambda failure: known.cover([failure]))))


def _on_base_only(case: Evidence, trial: Reruns) -> str:
    """The first line of the base's error that the one shown lacks."""
    theirs = next(attempt.failures[0] for attempt in trial.base if attempt.failures)
    ours = _new_error_first(history.most_telling(case), trial).failures[0].excerpt.splitlines()
    lines = [*theirs.message.splitlines(), *reversed(theirs.excerpt.splitlines())]
    line = next(
        (line.strip() for line in lines if line not in ours and not any(map(line.count, (" at 0x", "@@ ")))), ""
    )
    return f"in another way: {line[:200]}" if line else "with other values than here, which this message leaves out."


def _how_worse(case: Evidence, trial: Reruns) -> str:
    if masked_on_base(case):
        return "It fails alone on both commits. On the base an earlier test makes it pass, and here none does."
    if only_retries_differ(trial):
        return "Its first attempt fails on both commits. On the base a retry passes, and here it does not."
    if score(trial.base).failed:
        return "It fails clearly more often here than on the base."
    if kind(case) == "order-dependent":
        return "It passes alone and fails after earlier tests. On the base it passes in order."
    return "It fails now and then here, and never on the base." if kind(case) == "flaky" else "It passes on the base."


def _doubt_on_base(trial: Reruns) -> Doubt:
    return next((each.doubt for each in trial.base if each.doubt), Doubt("incomplete", "The base could not run it."))


def _why_no_base(case: Evidence, trial: Reruns) -> str:
    return case.no_base or _doubt_on_base(trial).text


def _what_would_settle(case: Evidence, verdict: Verdict) -> tuple[str, int]:
    """In words, and as a number of runs."""
    trial = case.trial(verdict.setting)
    head, base = score(trial.head), score(trial.base)
    if verdict.setting == "in-order" and not (case.quick_replay or head.failed):
        return "Runs alone cannot clear it without a replay of the tests before it.", trial.least
    if head.passed and not head.failed:
        missing = max(rule.QUIET_RUNS - head.runs, 1)
        return f"It passed {head.runs} of the {rule.QUIET_RUNS} reruns in a row that would clear it.", missing
    seen = ""
    if head.failed and base.runs and not base.failed:
        seen = "It failed again here, and never on the base. "
    elif base.failed and not all(ways(trial.base).cover(each.failures) for each in [case.first, *trial.head]):
        seen = "So far it fails on the base in another way. "
    fewest = min(head.runs, base.runs)
    wanted = rule.QUIET_RUNS if head.passed or (base.passed and base.failed) else rule.ALIKE_RUNS + 1
    wanted = wanted if fewest < wanted else 2 * fewest
    runs = sum(max(wanted - side.runs, 0) for side in (head, base))
    return f"{seen}About {wanted} runs on each commit should settle it.", runs


def more_time(trial: Reruns, runs: int) -> str:
    """The remedy for a budget that did not pay for `runs` more."""
    if not trial.seconds:
        return MORE_TIME
    seconds = 10 * ceil(1.2 * (trial.seconds + runs * trial.seconds_a_run) / 10)
    return f"Raise `budget` (`--budget SECONDS`): the runs of this test need about {seconds:,} s."
