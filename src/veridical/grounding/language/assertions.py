"""What a text asserts about a photo."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Literal

from veridical.grounding.language.attributes import find_attributes
from veridical.grounding.language.inflection import is_mass, singular, with_article
from veridical.grounding.language.lexicon import THINGS
from veridical.grounding.language.phrases import Parse, Phrase, parse
from veridical.grounding.language.prose import is_foreign, prose_sentences
from veridical.grounding.language.stance import Stance, stances
from veridical.grounding.language.things import Category
from veridical.grounding.language.tokens import Tag
from veridical.grounding.language.word_classes import likeliest_tag

Kind = Literal["object", "color", "count", "relation", "name", "quote", "foreign"]


@dataclass(frozen=True)
class Assertion:
    """What `text[start:end]` says. A name, a quote or a foreign sentence has no `thing`."""

    kind: Kind
    start: int
    end: int
    thing: str = ""  # lower case and singular: the object, or what the colour, count or relation is about
    head: str = ""
    plural: bool = False
    mass: bool = False
    category: Category = "thing"
    value: str | None = None  # a colour, a count in digits, or "left", "right", "above" or "below"
    other: str | None = None  # the second thing of a relation; None for a side of the photo
    hedged: bool = False
    modifiers: tuple[str, ...] = ()

    @property
    def is_person(self) -> bool:
        return self.head in THINGS["people"]

    @property
    def vague(self) -> bool:
        """As with "an object", no photo could show it false."""
        return self.thing in THINGS["vague"] or self.other in THINGS["vague"]


def object_assertion(parsed: Parse, phrase: Phrase, hedged: bool = False) -> Assertion:
    nouns = [parsed.tokens[index] for index in phrase.nouns]
    return Assertion(
        kind="object",
        start=nouns[0].start,
        end=nouns[-1].end,
        thing=phrase.thing,
        head=phrase.head,
        plural=phrase.plural,
        mass=is_mass(phrase.thing),
        category=phrase.category or "thing",
        hedged=hedged,
        modifiers=tuple(singular(noun.word) for noun in nouns[:-1] if likeliest_tag(noun.word) is Tag.NOUN),
    )


def _sentence_assertions(sentence: str) -> Iterator[Assertion]:
    if is_foreign(sentence):
        yield Assertion("foreign", 0, len(sentence))
        return
    parsed = parse(sentence)
    objects = {
        phrase: object_assertion(parsed, phrase, stance is Stance.HEDGED)
        for phrase, stance in stances(parsed).items()
        if phrase.category and stance is not Stance.DENIED
    }
    yield from objects.values()
    for kind, start, end, about, value, other, hedged in find_attributes(parsed):
        if about in objects and (other is None or other in objects):
            hedged = hedged or objects[about].hedged
            yield replace(
                objects[about],
                kind=kind,
                start=start,
                end=end,
                value=value,
                other=other.thing if other else None,
                hedged=hedged,
            )
    for tag, group in groupby(parsed.tokens, key=lambda token: token.tag):
        run = list(group)
        if tag in (Tag.NAME, Tag.QUOTE):
            yield Assertion("name" if tag is Tag.NAME else "quote", run[0].start, run[-1].end)


def shifted(assertion: Assertion, offset: int) -> Assertion:
    return replace(assertion, start=assertion.start + offset, end=assertion.end + offset)


def find_assertions(text: str) -> list[Assertion]:
    """Everything that the text asserts, in the order of its spans."""
    found = (
        shifted(assertion, start)
        for start, sentence in prose_sentences(text)
        for assertion in _sentence_assertions(sentence)
    )
    return sorted(dict.fromkeys(found), key=lambda assertion: assertion.start)


@lru_cache(maxsize=10_000)
def thing_named(name: str) -> Assertion:
    """The claim that a thing of this name is there."""
    found = [claim for claim in find_assertions(f"There is {with_article(name)}.") if claim.kind == "object"]
    return found[0] if found else Assertion("object", 0, 0, name, name.split()[-1], category="generic")
