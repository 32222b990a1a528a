"""Adds the culprits to the findings that depend on order. It never changes what blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ci_alibi.experiments.polluter import CONFIRMATIONS, Answer, Effect, Search
from ci_alibi.model.evidence import Attempt, Evidence
from ci_alibi.model.result import Finding, Side
from ci_alibi.rerun.observation import Observation
from ci_alibi.rerun.slot import Sampler
from ci_alibi.verdict import signature
from ci_alibi.verdict.assessment import masked_on_base
from ci_alibi.verdict.comparison import score, ways

_MOST_SEARCHES = 8
_LONGEST_PRINTED_ORDER = 40


def passes(attempt: Attempt) -> bool:
    return attempt.passed


def fails_like(*attempts: Attempt) -> Effect:
    known = ways(attempts)
    return lambda attempt: attempt.failed and known.resemble(attempt.failures)


def name_culprits(sampler: Sampler, judged: Sequence[tuple[Evidence, Finding]]) -> Iterator[Finding]:
    """The searches get half of what the budget can spare. The other half stays for the rest of the command."""
    budget = sampler.lab.venue.budget
    if budget.spare <= 0:
        return
    reserve = budget.left - budget.spare / 2
    waiting = {case.test: (case, finding) for case, finding in sorted(judged, key=lambda pair: not pair[1].blocking)}
    causes = {finding.test: finding.cause for _, finding in judged if finding.kind != "order-dependent"}
    searches = 0
    while waiting and searches < _MOST_SEARCHES:
        case, finding = waiting.pop(next(iter(waiting)))
        if finding.culprits or not (case.in_order.head or case.alone.head):  # History settled it.
            continue
        if masked_on_base(case):
            before = sampler.order("base", [case.test])[:-1]
            answer = Search(sampler, "base", case.test, before, reserve).find(passes)
            yield explained(sampler, finding, answer, polluted=False)
        elif finding.kind == "order-dependent":
            search = Search(sampler, "head", case.test, sampler.before(case.test), reserve)
            answer = search.find(fails_like(case.first, *case.in_order.head))
            if answer.culprits and finding.origin == "preexisting":
                answer = _checked_on_base(sampler, case.test, answer, reserve)
            others = [each for each, found in waiting.values() if found.kind == "order-dependent"]
            for victim in [finding, *(waiting.pop(test)[1] for test in _fellows(sampler, search, answer, others))]:
                named = explained(sampler, victim, answer, polluted=True)
                # A culprit that failed, as after a device-side assert, heads the entry of its victims.
                yield replace(named, cause=next(filter(None, map(causes.get, answer.culprits)), named.cause))
        elif setters := _possible_setters(sampler, case, finding):
            search = Search(sampler, "head", case.test, setters, reserve)
            if search.replay().attempt(case.test).passed and (answer := search.find(passes)).culprits:
                yield explained(sampler, replace(finding, kind="order-dependent"), answer, polluted=False)
        else:
            continue
        searches += 1


def _checked_on_base(sampler: Sampler, test: str, answer: Answer, reserve: float) -> Answer:
    """An old polluter hides one that the change made, whichever of the two the search found."""

    def run(side: Side, order: Sequence[str], *, load_all: bool) -> Observation:
        return sampler.run(side, order, [test], load_all=load_all, draw=0)

    def without_culprits(side: Side) -> Attempt:
        order = [each for each in sampler.order(side, [test]) if each not in answer.culprits]
        return run(side, order, load_all=True).attempt(test)

    seen = run("base", [*answer.culprits, test], load_all=False)
    if seen.attempt(test).passed:
        return replace(answer, remark="On the base another test is the cause, so this change may have added a leak.")
    has_time = 2 * sampler.starts.get(test, 0) < sampler.lab.venue.budget.left - reserve
    only_tests = all("::" in culprit for culprit in answer.culprits)
    if has_time and only_tests and without_culprits("head").failed and without_culprits("base").passed:
        return replace(
            answer, remark="It has a second cause that the base lacks, so this change may have added a leak."
        )
    return answer


def _fellows(sampler: Sampler, search: Search, answer: Answer, cases: Sequence[Evidence]) -> list[str]:
    """The other victims of the same culprits: together they fail after them, and pass without them."""
    needed = {test for test in answer.culprits if "::" in test}
    cases = [case for case in cases if answer.culprits and needed <= set(sampler.before(case.test))]
    for with_culprits in [True, False] * CONFIRMATIONS:
        if cases := [case for case in cases if not masked_on_base(case)]:
            seen = search.orders.run(answer.culprits if with_culprits else (), [case.test for case in cases])
            cases = [
                case
                for case in cases
                if (fails_like(case.first, *case.in_order.head) if with_culprits else passes)(seen.attempt(case.test))
            ]
    return [case.test for case in cases]


def _possible_setters(sampler: Sampler, case: Evidence, finding: Finding) -> list[str]:
    """Shuffling or sharding may have taken away, on both commits, a test of its file that it relies on."""
    first = sampler.first
    if finding.alibi != "broken-on-base" or not (first.shuffled or first.distributed) or score(case.alone.head).passed:
        return []
    file = case.test.partition("::")[0] + "::"
    neighbours = [test for test in first.collected or () if test.startswith(file) and test not in first.failures]
    return neighbours if set(neighbours) - set(sampler.before(case.test)) else []


def explained(sampler: Sampler, finding: Finding, answer: Answer, *, polluted: bool) -> Finding:
    reason, order = answer.trouble, answer.culprits or answer.smallest
    if answer.culprits:
        reason = "" if polluted else "It needs what an earlier test leaves behind."
        effect = "is enough" if len(answer.culprits) == 1 else "is a part of it"
        reason += "".join(f" Importing {test} {effect}." for test in answer.culprits if "::" not in test)
        reason += f" What leaked: {'; '.join(answer.leaked)}." * bool(answer.leaked)
        reason += f" {answer.remark}"
        finding = replace(finding, culprits=answer.culprits, leaked=answer.leaked, cause=signature.key(*order))
    elif order and polluted:
        reason += f" The smallest order in which it failed has {len(order)} before it, from {order[0]} on."
    if polluted and 0 < len(order) <= _LONGEST_PRINTED_ORDER:
        command = sampler.lab.reproduce([*order, finding.test])
        finding = replace(finding, reproduce=command)
    return replace(finding, reason=f"{finding.reason} {reason.strip()}".strip())
