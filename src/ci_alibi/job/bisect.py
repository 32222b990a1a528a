"""The order search by itself, for one named test."""

from __future__ import annotations

from dataclasses import replace

from ci_alibi.errors import AlibiError
from ci_alibi.experiment.sampler import Sampler, Skips
from ci_alibi.experiment.search import Search
from ci_alibi.job.collection import collected, find_tests
from ci_alibi.job.context import Job
from ci_alibi.job.culprits import explained, fails_like, passes
from ci_alibi.job.on_request import as_if_run
from ci_alibi.model.evidence import Attempt, Case, Trial
from ci_alibi.model.result import Counts, Finding, Kind
from ci_alibi.verdict import findings


def bisect(job: Job, name: str) -> Finding:
    """The finding blocks if the test does not pass in the command's order."""
    with collected(job, hold=True) as (lab, collection):
        test, *others = find_tests(job, lab, collection, name)
        if others:
            raise AlibiError(f"{name} stands for {len(others) + 1} tests. Name one, such as {test}")
        sampler = Sampler(lab, as_if_run(collection), Skips())
        search = Search(sampler, "head", test, sampler.before(test))
        alone, in_order = _both_ways(search, test)
        finding = findings.unexamined(test, in_order if in_order.failed else alone)
        finding = replace(finding, blocking=not in_order.passed, reproduce=lab.runner.reproduce([test], job.venue.home))
        if {alone.outcome, in_order.outcome} == {"passed", "failed"}:
            answer = search.find(passes if in_order.passed else fails_like(in_order))
            kind: Kind = "flaky" if answer.unsteady else "order-dependent" if answer.culprits else "unknown"
            reason = (
                "It passes alone and fails in this order." if alone.passed else "It fails alone and passes in order."
            )
            finding = explained(sampler, replace(finding, kind=kind, reason=reason), answer, polluted=in_order.failed)
        else:
            finding = _without_search(finding, alone, in_order)
        case = Case(test=test, first=in_order, quick_replay=True, alone=Trial(search.alone), in_order=Trial([in_order]))
    job.ledger.counts = Counts(tests=1, failed=int(in_order.failed))
    return replace(finding, evidence=findings.tallies(case))


def _both_ways(search: Search, test: str) -> tuple[Attempt, Attempt]:
    """The test alone and in order. Only a difference is taken from forks, as the search will confirm it."""
    if search.is_held and (alone := search.run_alone()).passed and (in_order := search.replay().attempt(test)).failed:
        return alone, in_order
    if search.is_held:
        search.go_slower()
    alone = search.run_unforked(())
    search.alone.append(alone)
    in_order = search.replay().attempt(test)
    if {alone.outcome, in_order.outcome} != {"passed", "failed"} and search.go_slower():
        search.alone.append(alone)
        in_order = search.replay().attempt(test)
    return alone, in_order


def _without_search(finding: Finding, alone: Attempt, in_order: Attempt) -> Finding:
    if alone.failed and in_order.failed:
        return replace(finding, kind="consistent", reason="It fails alone too, so no earlier test is to blame.")
    if alone.passed and in_order.passed:
        reason = "It passes alone and in this order, so there is nothing to search for."
        remedy = "If it fails under a random order, add that run's seed to the command."
        return replace(finding, reason=reason, remedy=remedy)
    odd = in_order if alone.passed or alone.failed else alone
    return replace(finding, reason=f"Its runs do not count. {odd.note or 'It was skipped, or is expected to fail.'}")
