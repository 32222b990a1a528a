"""Runs named tests on request, outside any investigation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.job.collection import collected, find_tests
from ci_alibi.job.context import Job
from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.recording import Recording
from ci_alibi.model.result import Counts, Problem, Rerun, Setting
from ci_alibi.rerun.slot import Sampler, Skips
from ci_alibi.verdict import findings
from ci_alibi.verdict.assessment import kind
from ci_alibi.verdict.comparison import score

_HASH_SEEDS = 3
_FORKS_OF_A_PARENT = 35


def as_if_run(collection: Recording) -> Recording:
    """The collection as a first run in one process, of which only the order is known."""
    return replace(collection, attempts={}, orders=[collection.collected or []], distributed=False)


def rerun(job: Job, names: Sequence[str], times: int, in_order: int = 0) -> None:
    """Run each test `times` times alone, and `in_order` times after the tests that come before it."""
    with collected(job) as (lab, collection):
        tests = list(dict.fromkeys(test for name in names for test in find_tests(job, lab, collection, name)))
        sampler = Sampler(lab, as_if_run(collection), Skips())
        cases = [Evidence(test=test, first=Attempt("invalid"), quick_replay=False) for test in tests]
        for case in cases:
            seeds = _alone(sampler, case, times)
            if seeds < len(case.alone.head) and 0 < score(case.alone.head).failed < len(case.alone.head):
                note = f"The runs of {case.test} had {seeds} hash seeds. ALIBI_NO_FORK=1 gives each run its own."
                job.ledger.notes.append(note)
        for draw in range(in_order):
            if job.venue.budget.left > 0:
                job.venue.progress(f"run {draw + 1} of {in_order} in suite order")
                attempts = sampler.in_order("head", tests, draw)[0]
                for case in cases:
                    case.in_order.head.append(attempts[case.test])
        for case in cases:
            _record(job, case, "alone", times)
            if in_order:
                _record(job, case, "in-order", in_order)
            _charge(sampler, job, case, times)
    job.ledger.counts = Counts(tests=len(tests), failed=len(job.ledger.findings))


def _alone(sampler: Sampler, case: Evidence, times: int) -> int:
    """The first run is a fresh process, and the others are forks of parents in turn. Returns the number of seeds."""
    venue, tests, draws = sampler.lab.venue, [case.test], set()
    for run in range(times):
        if venue.budget.left <= 0:
            break
        venue.progress(f"run {run + 1} of {times}: {case.test}")
        turn, step = divmod(run - 1, _HASH_SEEDS * _FORKS_OF_A_PARENT)
        seeds = [1 + turn * _HASH_SEEDS + each for each in range(_HASH_SEEDS)]
        fork = times > 2 * _HASH_SEEDS
        if fork and run and not step:
            for seed in seeds:
                request = sampler.request("head", tests, tests, load_all=False, draw=seed)
                sampler.lab.pool.warm_up("head", replace(request, preload=sampler.fast.preload("head", request)))
        draw = seeds[step % _HASH_SEEDS] if fork and run and sampler.lab.pool.has_parent else run
        case.alone.head.append(sampler.alone("head", tests, draw, fork=fork)[0][case.test])
        draws.add(draw)
    return len(draws)


def _record(job: Job, case: Evidence, setting: Setting, times: int) -> None:
    attempts = case.trial(setting).head
    failed, runs = score(attempts)
    job.ledger.reruns.append(Rerun(test=case.test, failed=failed, runs=runs, setting=setting))
    other = next((attempt for attempt in attempts if not (attempt.passed or attempt.failed)), None)
    why = (
        "The budget ended."
        if other is None
        else other.doubt.text
        if other.doubt
        else "It was skipped, or is expected to fail."
    )
    if not runs:
        job.ledger.problems.append(Problem(message=f"No run of {case.test} counts. {why}"))
    elif runs < times:
        job.ledger.notes.append(f"Only {runs} of the {times} runs of {case.test} count. {why}")


def _charge(sampler: Sampler, job: Job, case: Evidence, times: int) -> None:
    failure = next((attempt for attempt in [*case.alone.head, *case.in_order.head] if attempt.failed), None)
    if failure:
        how = kind(case)
        finding = replace(
            findings.unexamined(case.test, failure, "It failed when it was rerun."),
            kind=how,
            evidence=findings.tallies(case),
            reproduce=sampler.lab.reproduce([case.test], times=times if how == "flaky" else 1),
        )
        job.ledger.decide(finding)
