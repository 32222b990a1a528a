"""Runs named tests on request, outside any investigation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_alibi.experiment.lab import Lab
from ci_alibi.experiment.sampler import Sampler, Skips
from ci_alibi.job.collection import collected, find_tests
from ci_alibi.job.context import Job
from ci_alibi.model.evidence import Attempt, Case
from ci_alibi.model.result import Counts, Problem, Rerun
from ci_alibi.verdict import findings
from ci_alibi.verdict.comparison import score


def rerun(job: Job, names: Sequence[str], times: int) -> None:
    with collected(job) as (lab, collection):
        tests = list(dict.fromkeys(test for name in names for test in find_tests(job, lab, collection, name)))
        sampler = Sampler(lab, replace(collection, attempts={}), Skips())
        trials: dict[str, list[Attempt]] = {test: [] for test in tests}
        for draw in range(times):
            for test in tests:
                if job.venue.budget.left > 0:
                    job.venue.progress(f"run {draw + 1} of {times}: {test}")
                    trials[test].append(sampler.alone("head", [test], draw + 1)[0][test])
        for test, attempts in trials.items():
            _record(job, lab, test, attempts, times)
    failed = len(job.ledger.findings)
    job.ledger.counts = Counts(tests=len(tests), failed=failed)


def _record(job: Job, lab: Lab, test: str, attempts: list[Attempt], times: int) -> None:
    failed, runs = score(attempts)
    job.ledger.reruns.append(Rerun(test=test, failed=failed, runs=runs))
    other = next((attempt for attempt in attempts if not (attempt.passed or attempt.failed)), None)
    why = "The budget ended." if other is None else other.note or "It was skipped, or is expected to fail."
    if failed:
        case = Case(test=test, first=next(attempt for attempt in attempts if attempt.failed), quick_replay=False)
        case.alone.head = attempts
        finding = replace(
            findings.unexamined(test, case.first, "It failed when it was run alone."),
            kind="flaky" if failed < runs else "consistent",
            evidence=findings.tallies(case),
            reproduce=lab.runner.reproduce([test], job.venue.home, times=times if failed < runs else 1),
        )
        job.ledger.decide(finding)
    elif not runs:
        job.ledger.problems.append(Problem(message=f"No run of {test} counts. {why}"))
    elif runs < times:
        job.ledger.notes.append(f"Only {runs} of the {times} runs of {test} count. {why}")
