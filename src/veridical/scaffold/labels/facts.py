"""What can be asked about a scene with a certain answer, thinned so that a question's text does not betray it."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from veridical.grounding.language import pluralize
from veridical.scaffold.labels.scene import OPPOSITES, Kind, Scene

_MOST_KINDS = 8  # of one scene, since pairs grow with the square
_SIDEWAYS = ("left", "middle", "right", "left_of", "right_of")


@dataclass(frozen=True)
class Fact:
    topic: str  # presence, count, side, relation or company
    scene: Scene
    subjects: tuple[str, ...]  # what a question about it presumes
    value: str


def clear_kinds(scene: Scene, least_area: float) -> list[Kind]:
    return [kind for kind in scene.kinds.values() if kind.area >= least_area][:_MOST_KINDS]


def balanced_facts(scenes: Sequence[Scene], least_area: float, rng: random.Random) -> list[Fact]:
    facts = [fact for scene in scenes for fact in _facts_of(scene, least_area, rng)]
    rng.shuffle(facts)
    varying = [fact for fact in facts if fact.topic in ("count", "side", "relation")]
    # Common sense knows that a kite is above a person, but not on which side, so one sideways fact may stand alone.
    varying = _level(varying, lambda fact: (*_axis(fact), *fact.subjects), lambda fact: fact.value in _SIDEWAYS)
    return [fact for fact in facts if fact.topic in ("presence", "company")] + _level(varying, _axis, lambda _: 0)


def _facts_of(scene: Scene, least_area: float, rng: random.Random) -> Iterator[Fact]:
    kinds = clear_kinds(scene, least_area)
    for kind in kinds:
        yield Fact("presence", scene, (kind.name,), "Yes")
        if others := [other.name for other in kinds if other is not kind]:
            yield Fact("company", scene, (kind.name,), rng.choice(others))
    whole = [kind for kind in kinds if scene.labels_all(kind.name)]
    for kind in whole:
        if kind.count and pluralize(kind.name) != kind.name:
            yield Fact("count", scene, (kind.name,), str(kind.count))
        if kind.side:
            yield Fact("side", scene, (kind.name,), kind.side)
    for first, second in combinations(whole, 2):
        for one, other in ((first, second), (second, first)):
            for relation in one.relations_to(other):
                yield Fact("relation", scene, (one.name, other.name), relation)


def _axis(fact: Fact) -> tuple[str, ...]:
    return (fact.topic, min(fact.value, OPPOSITES[fact.value])) if fact.topic == "relation" else (fact.topic,)


def _level(facts: Sequence[Fact], key: Callable[[Fact], Hashable], slack: Callable[[Fact], int]) -> list[Fact]:
    """Among the facts of one key, the commonest value is cut down to the number of the next."""
    totals: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for fact in facts:
        totals[key(fact)][fact.value] += 1
    kept, taken = [], Counter[Hashable]()
    for fact in facts:
        runner_up = sorted([0, *totals[key(fact)].values()])[-2]
        taken[key(fact), fact.value] += 1
        if taken[key(fact), fact.value] <= runner_up + slack(fact):
            kept.append(fact)
    return kept
