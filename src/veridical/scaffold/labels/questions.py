"""Each fact becomes a question, and the same text is asked again of a photo that lacks its subject."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations, cycle
from typing import Any

from veridical.grounding.language import pluralize
from veridical.scaffold.labels.absences import Absences, Company
from veridical.scaffold.labels.facts import Fact, balanced_facts, clear_kinds
from veridical.scaffold.labels.phrasing import WORDINGS, be, denial, said, worded
from veridical.scaffold.labels.scene import OPPOSITES, Scene
from veridical.scaffold.records import (
    FALSE_PREMISE,
    FRAME,
    LETTERS,
    PERCEPTION,
    SPATIAL,
    SPLITS,
    Annotation,
    Question,
    Record,
    Split,
    Triple,
)

_FRAMED = 0.25  # the share of the questions
_NONE = "None;"
_SIDES = {"left": "on the left", "middle": "in the middle", "right": "on the right"}


@dataclass(frozen=True)
class _Asked:
    text: str
    answer: str
    logic: str
    options: tuple[str, ...] = ()
    triple: Triple | None = None  # the one that answers it


def questions_from(
    scenes: Sequence[Scene], splits: Mapping[str, Split], least_area: float, seed: int, dropped: Counter[str]
) -> Iterator[Record]:
    company = Company(scenes)
    for split in SPLITS:
        own = [scene for scene in scenes if splits[scene.source.image_id] == split]
        yield from _Writer(own, split, company, least_area, random.Random(f"{seed}/{split}")).write(dropped)


class _Writer:
    def __init__(
        self, scenes: Sequence[Scene], split: Split, company: Company, area: float, rng: random.Random
    ) -> None:
        self.scenes, self.split, self.company, self.least_area, self.rng = scenes, split, company, area, rng
        self.absences = Absences(scenes, company, area, rng)
        self.wordings = {
            topic: cycle(lists["test" if split == "test" else "train"])
            for topic, lists in WORDINGS.items()
            if "test" in lists
        }
        self.agree = cycle([True, False])
        self.lead = Counter[str]()  # how much more often than its share a name has been the right option
        self.numbers = Counter[Scene]()

    def write(self, dropped: Counter[str]) -> Iterator[Record]:
        seen = set()
        for fact in balanced_facts(self.scenes, self.least_area, self.rng):
            if not (twin := self.absences.find(fact.subjects)):
                dropped["questions with no likely false premise"] += 1
            elif not (asked := self._ask(fact)):
                dropped["choices that the text would give away"] += 1
            elif (twin[0], asked.text, asked.options) not in seen:
                seen.add((twin[0], asked.text, asked.options))
                category = SPATIAL if fact.topic in ("side", "relation") else PERCEPTION
                shown = (*fact.subjects, fact.value) if asked.options else fact.subjects
                yield self._record(fact.scene, fact, shown, asked, category)
                yield self._twin(fact, asked, *twin)

    def _ask(self, fact: Fact) -> _Asked | None:
        subjects, value, x = fact.subjects, fact.value, fact.subjects[0]
        if fact.topic == "relation":
            return self._about_relation((x, value, subjects[1]))
        text = self._framed(worded(next(self.wordings[fact.topic]), subjects))
        if fact.topic == "presence":
            return _Asked(text, "Yes.", f"The {x} {be(x)} there.")
        if fact.topic == "count":
            return _Asked(text, value, f"I count {value} {x if value == '1' else pluralize(x)}.")
        if fact.topic == "side":
            return _Asked(text, value, f"The {x} {be(x)} {_SIDES[value]}.", triple=(x, f"at_{value}_of", FRAME))
        absent = [name for name in self.company.together if fact.scene.lacks(name)]
        if self.lead[value] > 0 or len(absent) < 2:
            return None
        wrong = sorted(absent, key=lambda name: (self.lead[name] <= 0, -self.company.fit(name, fact.scene)))[:2]
        self.lead.update({value: 2, wrong[0]: -1, wrong[1]: -1})
        options = self.rng.sample([value, *wrong, f"{_NONE} there {be(x)} no {x}"], len(LETTERS))
        right = options.index(value)
        return _Asked(text, LETTERS[right], f"The {x} {be(x)} there. {_eliminating(options, right)}", tuple(options))

    def _about_relation(self, triple: Triple) -> _Asked:
        x, relation, y = triple
        logic = f"The {x} {be(x)} {said(relation)} the {y}."
        if self.rng.random() < 0.5:
            first, second = self.rng.sample([said(relation), said(OPPOSITES[relation])], 2)
            text = self._framed(worded(next(self.wordings["which_way"]), (x, y), first=first, second=second))
            return _Asked(text, relation.removesuffix("_of").replace("_", " "), logic, triple=triple)
        wording, agrees = self.rng.choice([next(self.wordings["whether"]) for _ in range(2)]), next(self.agree)
        text = self._framed(worded(wording, (x, y), relation=said(relation if agrees else OPPOSITES[relation])))
        return _Asked(text, "Yes." if agrees else "No.", logic, triple=triple)

    def _framed(self, text: str) -> str:
        """Other nouns around a question teach a model to find its subject."""
        frames = WORDINGS["frame"]["train"]
        return self.rng.choice(frames).format(text) if self.split != "test" and self.rng.random() < _FRAMED else text

    def _twin(self, fact: Fact, asked: _Asked, scene: Scene, absent: str) -> Record:
        answer, logic = denial(absent), f"I see no {absent}."
        if fact.topic == "presence":  # it presumes nothing
            answer = f"No, t{answer[1:]}"
        if asked.options:
            right = next(number for number, option in enumerate(asked.options) if option.startswith(_NONE))
            answer, logic = LETTERS[right], f"{logic} {_eliminating(asked.options, right)}"
        twin = replace(asked, answer=answer, logic=logic, triple=None)
        present = [name for name in fact.subjects if name != absent]
        return self._record(scene, fact, present, twin, PERCEPTION if fact.topic == "presence" else FALSE_PREMISE)

    def _record(self, scene: Scene, fact: Fact, subjects: Sequence[str], asked: _Asked, category: str) -> Record:
        self.numbers[scene] += 1
        qa: dict[str, Any] = {"question": asked.text, "options": list(asked.options), "answer": asked.answer}
        return Record(
            **asdict(scene.source),
            split=self.split,
            qa=Question(id=f"Q{self.numbers[scene]}", category=category, **qa),
            annotation=self._annotation(scene, subjects, asked),
            premises={name: name in subjects for name in sorted(fact.subjects, key=asked.text.find)},
        )

    def _annotation(self, scene: Scene, subjects: Sequence[str], asked: _Asked) -> Annotation:
        names = list(subjects) or [clear_kinds(scene, self.least_area)[0].name]
        kinds = [scene.kinds[name] for name in names if scene.labels_all(name)]
        certain = [(a.name, relation, b.name) for a, b in combinations(kinds, 2) for relation in a.relations_to(b)]
        graph = [asked.triple or next(iter(certain), (names[0], "in", FRAME))]
        subject, predicate, other = graph[0]
        relation = f"{subject} {predicate.replace('_', ' ')} {other}."
        steps = [f"I see {', '.join(names)}.", relation, asked.logic, asked.answer]
        return Annotation.of([*names, *({FRAME} & {end for _, _, end in graph} - set(names))], graph, steps)


def _eliminating(options: Sequence[str], right: int) -> str:
    """A small model can copy options in turn, but hardly find a word's letter.

    A premise that holds is not put in doubt again, or "None" would win wherever the right option is hard to see.
    """
    wrong = [f"{LETTERS[n]}. {option}? No." for n, option in enumerate(options[:right]) if not option.startswith(_NONE)]
    return " ".join([*wrong, f"{LETTERS[right]}. {options[right].partition(';')[0]}? Yes."])
