"""The order search by itself, for one named test."""

from __future__ import annotations

from dataclasses import replace

from ci_alibi.experiments.polluter import Search
from ci_alibi.job.collection import collected, find_tests
from ci_alibi.job.context import Job
from ci_alibi.job.culprits import explained, fails_like, passes
from ci_alibi.job.on_request import as_if_run
from ci_alibi.model.evidence import Attempt, Evidence, Reruns
from ci_alibi.model.result import Counts, Finding, Kind
from ci_alibi.rerun.slot import Sampler, Skips
from ci_alibi.system.errors import AlibiError
from ci_alibi.verdict import findings

_MOST_CRASHES = 5
_MORE_RUNS = 5


def bisect(job: Job, name: str) -> Finding:
    """The finding blocks if the test does not pass in the command's order."""
    with collected(job, hold=True) as (lab, collection):
        test, *others = find_tests(job, lab, collection, name)
        if others:
            raise AlibiError(f"{name} stands for {len(others) + 1} tests. Name one, such as {test}")
        sampler = Sampler(lab, as_if_run(collection), Skips())
        search, crashers = _past_crashes(sampler, test)
        finding = _examine(job, sampler, search, test)
        while not finding.culprits and job.venue.budget.left > 0 and search.go_slower():
            truer = _examine(job, sampler, search, test)
            if truer.culprits or (finding.kind != "flaky" and job.venue.budget.left > 0):
                finding = truer
        if crashers:
            remark = f"Left out, as they crash or hang before it: {', '.join(crashers)}."
            finding = replace(finding, reason=f"{finding.reason} {remark}")
    job.ledger.counts = Counts(tests=1, failed=int(finding.blocking))
    return finding


def _past_crashes(sampler: Sampler, test: str) -> tuple[Search, list[str]]:
    """A search without the earlier tests that end the process, and those tests."""
    crashers: list[str] = []
    while True:
        search = Search(sampler, "head", test, [each for each in sampler.before(test) if each not in crashers])
        search.run_alone(unforked=not search.orders.is_held)  # First, before other tests leave files anywhere.
        attempts = search.replay().recording.attempts
        new = [each for each, attempt in attempts.items() if attempt.crashed and each not in (test, *crashers)]
        if not new or len(crashers) == _MOST_CRASHES:
            return search, crashers
        crashers += new


def _examine(job: Job, sampler: Sampler, search: Search, test: str) -> Finding:
    """Compare the test alone and in order, in the search's present way, and search if they differ."""
    alone = search.alone[0] if search.alone else search.run_alone(unforked=not search.orders.is_held)
    in_order = search.replay().attempt(test)
    finding = findings.unexamined(test, in_order if in_order.failed else alone)
    reproduce = sampler.lab.reproduce([test])
    finding = replace(finding, blocking=not in_order.passed, reproduce=reproduce)
    # That a test fails in a fork shows nothing, unless a process that is no fork goes on to confirm it.
    if {alone.outcome, in_order.outcome} == {"passed", "failed"} and (alone.passed or not search.orders.is_held):
        answer = search.find(passes if in_order.passed else fails_like(in_order), go_slower=False)
        kind: Kind = "flaky" if answer.unsteady else "order-dependent" if answer.culprits else "unknown"
        reason = "It passes alone and fails in this order." if alone.passed else "It fails alone and passes in order."
        finding = explained(sampler, replace(finding, kind=kind, reason=reason), answer, polluted=in_order.failed)
    elif alone.outcome == in_order.outcome and _varies_alone(search, alone):
        finding = replace(finding, kind="flaky", reason="Its outcome varies even when it runs alone.")
    else:
        finding = _without_search(finding, alone, in_order)
    case = Evidence(
        test=test, first=in_order, quick_replay=True, alone=Reruns(search.alone), in_order=Reruns([in_order])
    )
    return replace(finding, evidence=findings.tallies(case))


def _varies_alone(search: Search, first: Attempt) -> bool:
    """Two runs that agree are common for a flaky test. More are made only where they are cheap."""
    if not search.orders.is_held or first.crashed or not (first.passed or first.failed):
        return False
    return any({first.outcome, search.run_alone().outcome} == {"passed", "failed"} for _ in range(_MORE_RUNS))


def _without_search(finding: Finding, alone: Attempt, in_order: Attempt) -> Finding:
    if alone.failed and in_order.failed:
        return replace(finding, kind="consistent", reason="It fails alone too, so no earlier test is to blame.")
    if alone.passed and in_order.passed:
        reason = "It passes alone and in this order, so there is nothing to search for."
        remedy = "If it fails under a random order, add that run's seed to the command."
        return replace(finding, reason=reason, remedy=remedy)
    if alone.failed and in_order.passed:
        return replace(finding, reason="It fails alone and passes in order. The budget ended before the search.")
    odd = in_order if alone.passed or alone.failed else alone
    return replace(
        finding,
        reason=f"Its runs do not count. {odd.doubt.text if odd.doubt else 'It was skipped, or is expected to fail.'}",
    )
