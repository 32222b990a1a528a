"""Tells the variants of a parametrized test apart by their values, where their ids shift or are random."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import replace

from ci_alibi.model.recording import Recording, Variant, family_of
from ci_alibi.model.run import HEAD, Tree
from ci_alibi.runners.interface import RunPlan

Look = Callable[[int], Mapping[str, Sequence[Variant]]]
"""Collects the failed tests' variants on the head, with this seed."""

OTHER_SEED = 1_000_003
_NOWHERE = -1


class Variants:
    """Learns, from the first run on each tree, at which place among its function's variants a failed test stands.

    Nothing counts as random until two collections of the head have differed in it.
    """

    def __init__(self, first: Recording) -> None:
        self._first = first
        self.failed: dict[str, list[str]] = defaultdict(list)
        for test in first.failures:
            if family := family_of(test):
                self.failed[family].append(test)
        self._head: dict[str, Sequence[Variant]] = {}
        self._control: Mapping[str, Sequence[Variant]] | None = None
        self._places: dict[Tree, dict[str, dict[str, int]]] = defaultdict(dict)
        """By family, for the tests that their id does not find."""

    @property
    def random_ids(self) -> set[str]:
        return {test for places in self._places[HEAD].values() for test in places}

    def plan(self, tree: Tree, plan: RunPlan) -> RunPlan:
        known = self._places[HEAD if tree.side == "head" else tree]
        aliases = {family: places for family, places in known.items() if places}
        return replace(
            plan,
            watched=[*plan.watched, *(family for family in self.failed if family not in known)],
            aliases=aliases,
            numbers={test: each.numbers for test, each in self._first.drawn.items() if family_of(test) in aliases},
        )

    def learn(self, tree: Tree, recording: Recording, look: Look) -> bool:
        """Whether the run took a test for another, or missed one, and so has to be made again."""
        seen = {family: variants for family, variants in recording.variants.items() if family in self.failed}
        if tree.side == "head":
            return self._learn_head(seen, look)
        if seen.keys() - self._head.keys():
            self._learn_head(look(0), look)
        places = {family: self._on_other(family, variants, look) for family, variants in seen.items()}
        self._places[tree] |= places
        return any(places.values())

    def _learn_head(self, seen: Mapping[str, Sequence[Variant]], look: Look) -> bool:
        new = {family: variants for family, variants in seen.items() if family not in self._head}
        self._head |= new
        self._places[HEAD] |= {family: self._on_head(family, look) for family in new}
        return any(self._places[HEAD][family] for family in new)

    def _again(self, family: str, look: Look) -> Sequence[Variant]:
        if self._control is None:
            self._control = look(OTHER_SEED)
        again = self._control.get(family, ())
        return again if len(again) == len(self._head[family]) else self._head[family]

    def _on_head(self, family: str, look: Look) -> dict[str, int]:
        first, names = self._first, [each.test for each in self._head[family]]
        if set(self.failed[family]) <= set(names):
            return {}
        steady = {each.test for each in self._again(family, look)}.intersection(names)
        random = [place for place, name in enumerate(names) if name not in steady]
        lost = [test for test in first.collected or () if family_of(test) == family and test not in steady]
        in_order = len(lost) == len(random) and (len(lost) == 1 or not first.shuffled)
        places = dict(zip(lost, random, strict=True)) if in_order else {}
        places |= {test: first.drawn[test].place for test in lost if test in first.drawn}
        return {test: places[test] for test in self.failed[family] if places.get(test) in random}

    def _on_other(self, family: str, theirs: Sequence[Variant], look: Look) -> dict[str, int]:
        if not (ours := self._head.get(family)):
            return dict.fromkeys(self.failed[family], _NOWHERE)
        own = {each.test: place for place, each in enumerate(ours)} | self._places[HEAD][family]
        tests = {test: own[test] for test in self.failed[family] if test in own}
        pairs = pair(ours, theirs, ours)
        if not pairs.keys() >= set(tests.values()):
            pairs = pair(ours, theirs, self._again(family, look))
        by_id = {each.test: place for place, each in enumerate(theirs)}
        places = {test: pairs.get(place, _NOWHERE) for test, place in tests.items()}
        return {} if all(place == by_id.get(test, _NOWHERE) for test, place in places.items()) else places


def pair(ours: Sequence[Variant], theirs: Sequence[Variant], again: Sequence[Variant]) -> dict[int, int]:
    """For each of our places, theirs with the same values, one to one. `again` is another collection of ours."""
    pairs: dict[int, int] = {}
    free = dict(enumerate(theirs))
    keys: list[Callable[[Variant], Hashable]] = [lambda each: (each.test, _whole(each)), _whole]
    for key in keys:
        waiting = defaultdict(list)
        for place, each in reversed(free.items()):
            waiting[key(each)].append(place)
        for place, each in enumerate(ours):
            if place not in pairs and waiting[key(each)]:
                pairs[place] = waiting[key(each)].pop()
                del free[pairs[place]]
    steady = set(map(_whole, again))
    for by_id in (True, False):
        for place, each in enumerate(ours):
            if place not in pairs:
                random = set() if _whole(each) in steady else _differences(each, again[place])
                named = (at for at, other in free.items() if not by_id or other.test == each.test)
                if (found := next((at for at in named if _differences(each, free[at]) <= random), None)) is not None:
                    pairs[place] = found
                    del free[found]
    if [each.test for each in ours] == [each.test for each in theirs]:
        # Nothing has shifted, so an object that the change has altered is like a body that it has edited.
        for place in free.keys() - pairs.keys():
            random = _differences(ours[place], again[place])
            if all(part.startswith(".") for part in _differences(ours[place], free[place]) - random):
                pairs[place] = place
    return pairs


def _whole(variant: Variant) -> Hashable:
    return frozenset(variant.values.items())


def _differences(one: Variant, other: Variant) -> Set[str]:
    """An attribute that only one has is none: the change may have added it to the class."""
    return {part for part, digest in one.values.items() if other.values.get(part, digest) != digest}
