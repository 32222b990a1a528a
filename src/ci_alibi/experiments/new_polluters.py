"""Looks behind the polluters that the base has too, for one that the change made. That blocks, so it is evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ci_alibi.experiments.culprits import Explained, explained, other_victims, replay_order
from ci_alibi.experiments.polluter import Answer, Effect, begin_search, fails_like
from ci_alibi.experiments.protocol import Experiment, run, time_left
from ci_alibi.model.evidence import Evidence, Reruns
from ci_alibi.model.recording import Recording, RunOrder
from ci_alibi.model.result import Finding
from ci_alibi.model.run import BASE, HEAD, InOrder, RunSpec
from ci_alibi.verdict import polluters

_MOST_OLD_POLLUTERS = 8
_ANOTHER = "It fails without that too, and the search found no other polluter."
_MANY = "It has many old polluters, so only the new tests were tried beyond the first ones."


@dataclass
class _Victim:
    evidence: Evidence
    finding: Finding
    old: list[Answer] = field(default_factory=list)
    """Its polluters so far, all of which the base has too."""

    @property
    def effect(self) -> Effect:
        return fails_like(self.evidence.first, *self.evidence.in_order.head)

    @property
    def left_out(self) -> frozenset[str]:
        return frozenset(culprit for answer in self.old for culprit in answer.culprits)


def check_polluters(first: Recording, excused: Sequence[tuple[Evidence, Finding]]) -> Experiment[list[Explained]]:
    """Each round finds a polluter, tries it on the base, and leaves it out, until the victim passes."""
    order, found = RunOrder(first), []
    waiting = [_Victim(evidence, finding) for evidence, finding in excused]
    while waiting:
        lead = waiting.pop(0)
        test, rest = lead.evidence.test, _without(first, lead.left_out)
        before = _kept(order.before(test), lead.left_out)
        if last_round := len(lead.old) >= _MOST_OLD_POLLUTERS:
            on_base = set((yield from replay_order(BASE, test)))
            before = [each for each in before if each not in on_base]
        answer, group = Answer(), [lead]
        if (before or not last_round) and (yield from time_left()) > 0:
            search = yield from begin_search(rest, HEAD, test, before)
            answer = yield from search.find(lead.effect)
            alike = [each for each in waiting if each.left_out == lead.left_out]
            fellows = set((yield from other_victims(order, search, answer, [each.evidence for each in alike])))
            group += [each for each in alike if each.evidence.test in fellows]
            waiting = [each for each in waiting if each.evidence.test not in fellows]
        if answer.culprits:
            for victim, after in zip(group, (yield from _after(answer.culprits, group)), strict=True):
                if polluters.is_new(after):
                    found.append(explained(polluters.newly_polluted(victim.finding, after), answer, polluted=True))
                else:
                    victim.old.append(answer)
            group = [victim for victim in group if victim.old and victim.old[-1] is answer]
        still = (yield from _still_failing(first, order, group)) if answer.culprits and not last_round else []
        in_time = (yield from time_left()) > 0
        for victim in group:
            # Where the trunk's record is the alibi, the budget may never have been enough for a replay.
            if not in_time and any(each.failed for each in victim.evidence.in_order.base):
                found.append(Explained(polluters.not_settled(victim.finding)))
            elif victim in still:
                waiting.append(victim)
            else:
                remark = _MANY if last_round else "" if answer.culprits else _ANOTHER
                named = replace(victim.old[0], remark=remark) if victim.old else answer
                found.append(explained(victim.finding, named, polluted=True))
    return found


def _after(culprits: Sequence[str], victims: Sequence[_Victim]) -> Experiment[list[Reruns]]:
    """Each victim's runs after the culprits alone, on both commits."""
    known = {victim.evidence.test: Reruns() for victim in victims}
    while tests := tuple(
        test for test, each in known.items() if polluters.may_be_new(each) and not polluters.is_new(each)
    ):
        spec = RunSpec(tree=BASE, context=InOrder((*culprits, *tests)), tests=tests)
        base = yield from run(spec)
        known |= {test: replace(known[test], base=(*known[test].base, base.attempt(test))) for test in tests}
        if any(polluters.may_be_new(known[test]) for test in tests):
            head = yield from run(replace(spec, tree=HEAD))
            known |= {test: replace(known[test], head=(*known[test].head, head.attempt(test))) for test in tests}
    return list(known.values())


def _still_failing(first: Recording, order: RunOrder, victims: Sequence[_Victim]) -> Experiment[list[_Victim]]:
    """Those that fail in the first run's order without their old polluters. They share those, and so a process."""
    if not victims:
        return []
    tests, left_out = tuple(victim.evidence.test for victim in victims), victims[0].left_out
    last = max(tests, key=lambda test: len(order.before(test)))
    kept = [*_kept(order.before(last), left_out), last]
    whole = all("::" in culprit for culprit in left_out)
    files = [] if whole else [name for name in first.files if name in first.loaded - left_out - first.folders]
    result = yield from run(RunSpec(tree=HEAD, context=InOrder((*files, *kept), load_all=whole), tests=tests))
    return [victim for victim in victims if victim.effect(result.attempt(victim.evidence.test))]


def _kept(tests: Sequence[str], left_out: frozenset[str]) -> list[str]:
    """A file that pollutes by its import takes its tests with it."""
    return [test for test in tests if test not in left_out and test.partition("::")[0] not in left_out]


def _without(first: Recording, left_out: frozenset[str]) -> Recording:
    return replace(first, loaded=first.loaded - left_out)
