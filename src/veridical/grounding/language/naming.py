"""Which thing a run of nouns names where it stands: "a glass" is a thing, and "the top of the hill" is none."""

from typing import NamedTuple

from veridical.grounding.language.inflection import is_compound, is_plural, singular
from veridical.grounding.language.lexicon import GRAMMAR, THINGS
from veridical.grounding.language.things import Category, category_of
from veridical.grounding.language.tokens import Tag, Tokens

_LONGEST_COMPOUND = 4
_LONGEST_IDIOM = 3
_NEAR = 10
_QUESTION_WORDS = ("what", "where", "is")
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


def _words_near(tokens: Tokens, index: int) -> set[str]:
    return {token.word for token in tokens[max(0, index - _NEAR) : index + _NEAR]}


def _names_nothing_here(tokens: Tokens, first: int, stop: int, thing: str, plural: bool) -> bool:
    opener, before, after = tokens[first], tokens.at(first - 1), tokens.at(stop)
    if _is_idiom(tokens, stop) or (after.word == "of" and (thing in THINGS["portions"] or thing in THINGS["located"])):
        return True
    match thing:
        case "top":
            return opener.word in ("the", "its", "top") or GRAMMAR["wearing"].isdisjoint(_words_near(tokens, first))
        case "back":
            return opener.word in ("the", "back")
        case "foot":
            return after.word in _MEASURED
        case "light":
            return (
                not plural
                and opener.word not in ("a", "an", "another", "one")
                and tokens[0].word not in _QUESTION_WORDS
            )
        case "camera":  # the one that took the photo
            return opener.word == "the" and before.tag is Tag.PREPOSITION and before.word not in ("with", "of", "on")
    return thing in THINGS["games"] and not plural and opener.tag is not Tag.DETERMINER


def _category_here(tokens: Tokens, first: int, stop: int, thing: str, plural: bool) -> Category | None:
    if _names_nothing_here(tokens, first, stop, thing, plural):
        return None
    if thing in THINGS["on_walls"]:
        following = {token.word for token in tokens[stop : stop + 4]}
        hangs = tokens.at(stop - 2).word == "framed" or following & {"wall", "hanging", "hangs", "hung"}
        return "thing" if hangs else None
    counted = plural or tokens[first].word in ("a", "an", "another", "one")
    return "thing" if thing in THINGS["countable_stuff"] and counted else category_of(thing)


def _is_for_drinking(tokens: Tokens, first: int, stop: int) -> bool:
    if tokens.at(stop).word == "of" or tokens.at(stop - 2).word in THINGS["drinks"] or tokens[first].tag is Tag.NUMBER:
        return True
    near = _words_near(tokens, first)
    is_worn = tokens.at(first - 1).word == "with" or not GRAMMAR["wearing"].isdisjoint(near - {"in"})
    return not is_worn and tokens.at(first - 1).word != "in" and not THINGS["tableware"].isdisjoint(near)


def name_phrase(tokens: Tokens, first: int, stop: int) -> Naming:
    nouns = _naming_nouns(tokens, first, stop)
    if not nouns:
        return Naming(nouns, "", False, None)
    *modifiers, last = (tokens[index].word for index in nouns)
    if last == "glasses" and _is_for_drinking(tokens, first, stop):
        return Naming(nouns, " ".join([*modifiers, "glass"]), True, "thing")
    thing = " ".join([*modifiers, singular(last)])
    return Naming(nouns, thing, is_plural(last), _category_here(tokens, first, stop, thing, is_plural(last)))
