"""Which thing a run of nouns names where it stands: "a glass" is a thing, and "the top of the hill" is none."""

from typing import NamedTuple

from veridical.grounding.language.inflection import is_compound, is_plural, singular
from veridical.grounding.language.lexicon import GRAMMAR, THINGS
from veridical.grounding.language.things import Category, category_of
from veridical.grounding.language.tokens import Tag, Tokens

_LONGEST_COMPOUND = 4
_LONGEST_IDIOM = 3
_MEASURED = {"tall", "long", "high", "wide", "deep", "away", "apart", "from", "above"}


class Naming(NamedTuple):
    nouns: range  # of tokens
    thing: str
    plural: bool
    category: Category | None


def _naming_nouns(tokens: Tokens, first: int, stop: int) -> range:
    """Leaves out the material of "a glass table" and the area of "a kitchen area"."""
    nouns = range(max(first, stop - _LONGEST_COMPOUND, tokens.skip(stop - 1, -1, Tag.NOUN) + 1), stop)
    if len(nouns) > 1:
        modifier, head = tokens[stop - 2].word, singular(tokens[stop - 1].word)
        if head in THINGS["surroundings"] and modifier not in GRAMMAR["purposes"] and not is_compound(modifier, head):
            nouns = nouns[:-1]
    while len(nouns) > 1:
        modifier = tokens[nouns[0]].word
        if modifier not in GRAMMAR["materials"] or is_compound(modifier, tokens[nouns[1]].word):
            break
        nouns = nouns[1:]
    return nouns


def _is_idiom(tokens: Tokens, stop: int) -> bool:
    words = [token.word for token in tokens[max(0, stop - _LONGEST_IDIOM) : stop]]
    return any(" ".join(words[index:]) in THINGS["idioms"] for index in range(len(words)))


def _category_here(tokens: Tokens, first: int, stop: int, thing: str, plural: bool) -> Category | None:
    opener, following = tokens[first], [token.word for token in tokens[stop : stop + 4]]
    counted = plural or opener.word in ("a", "an", "another") or opener.tag is Tag.NUMBER
    if following[:1] == ["of"] and (thing in THINGS["portions"] or thing in THINGS["located"]):
        return None
    if _is_idiom(tokens, stop) or (thing in THINGS["games"] and not plural and opener.tag is not Tag.DETERMINER):
        return None
    if thing in THINGS["located"] and opener.word == "the" and thing in GRAMMAR["adjectives"]:
        return None
    if thing in THINGS["on_walls"]:
        hangs = tokens.at(stop - 2).word == "framed" or not {"wall", "hanging", "hangs", "hung"}.isdisjoint(following)
        return "thing" if hangs else None
    if (thing == "light" and not counted) or (thing == "foot" and not _MEASURED.isdisjoint(following[:1])):
        return None
    return "thing" if thing in THINGS["countable_stuff"] and counted else category_of(thing)


def name_phrase(tokens: Tokens, first: int, stop: int) -> Naming:
    nouns = _naming_nouns(tokens, first, stop)
    if not nouns:
        return Naming(nouns, "", False, None)
    *modifiers, last = (tokens[index].word for index in nouns)
    head = singular(last)
    holds_drink = tokens.at(stop).word == "of" or (modifiers and modifiers[-1] in THINGS["drinks"])
    if last == "glasses" and (holds_drink or tokens[first].tag is Tag.NUMBER):
        head = "glass"
    thing = " ".join([*modifiers, head])
    if head == "glass" and holds_drink:
        return Naming(nouns, thing, is_plural(last), "thing")
    return Naming(nouns, thing, is_plural(last), _category_here(tokens, first, stop, thing, is_plural(last)))
