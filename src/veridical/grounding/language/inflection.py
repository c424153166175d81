"""Singulars, plurals and articles."""

import re
from functools import lru_cache

from lemminflect import getAllInflections

from veridical.grounding.language.lexicon import GRAMMAR, THINGS, readings

# Where the lexicon's first choice is not the everyday one.
_PLURALS = {
    "person": "people", "leaf": "leaves", "mouse": "mice", "sheep": "sheep", "deer": "deer", "fish": "fish",
    "bus": "buses", "ski": "skis", "taxi": "taxis", "base": "bases", "axis": "axes", "die": "dice", "cactus": "cacti",
    "aircraft": "aircraft", "bison": "bison", "moose": "moose", "foot": "feet", "cookie": "cookies",
    "brownie": "brownies", "smoothie": "smoothies", "veggie": "veggies", "hoodie": "hoodies", "beanie": "beanies",
    "selfie": "selfies", "shelf": "shelves", "scarf": "scarves", "hoof": "hooves", "lens": "lenses", "tv": "tvs",
}  # fmt: skip
_SINGULARS = {plural: one for one, plural in _PLURALS.items()}
_VOWEL_SOUND = re.compile(
    r"(?!uni|us[eu]|ut[ei]|ur[ai]|uk|eu|ewe|one\b|ufo)[aeiou]|hour|honest|heir|8|(suv|rv|lcd|led|x)\b"
)


@lru_cache(maxsize=50_000)
def singular(noun: str) -> str:
    if noun in THINGS["plural_only"] or noun in _PLURALS or noun in THINGS["mass"]:
        return noun
    if noun in _SINGULARS:
        return _SINGULARS[noun]
    if lemmas := readings(noun).nouns:
        return next((lemma for lemma in lemmas if lemma != noun), noun) if noun[-2:] != "ss" else noun
    for ending, replacement in (("men$", "man"), ("ies$", "y"), ("(?<=[cs]h|ss|ro)es$", ""), ("(?<=.[^sui])s$", "")):
        if re.search(ending, noun):
            return re.sub(ending, replacement, noun)
    return noun


def is_plural(noun: str) -> bool:
    return noun in THINGS["plural_only"] or singular(noun) != noun


def pluralize(thing: str) -> str:
    """The plural of a singular noun or compound. Mass nouns stay as they are."""
    first, of, rest = thing.partition(" of ")
    before, space, head = first.rpartition(" ")
    if head in THINGS["mass"] or is_plural(head):
        return thing
    regular = re.sub("(?<=[^aeiou])y$", "ie", head) + ("es" if re.search("([sxz]|[cs]h)$", head) else "s")
    listed = (form for form in getAllInflections(head, "NOUN").get("NNS", ()) if form != head)
    return before + space + (_PLURALS.get(head) or next(listed, regular)) + of + rest


def indefinite_article(words: str) -> str:
    return "an" if _VOWEL_SOUND.match(words.lower()) else "a"


def with_article(thing: str, *, mass: bool = False) -> str:
    """How a singular `thing` reads after "a photo of": "an oven", "grass", "skis", "scissors"."""
    head = thing.rpartition(" ")[2]
    if head in THINGS["usually_paired"]:
        return pluralize(thing)
    if mass or is_mass(thing) or is_plural(head):
        return thing
    return f"{indefinite_article(thing)} {thing}"


def is_mass(thing: str) -> bool:
    return " of " not in thing and thing.rpartition(" ")[2] in THINGS["mass"]


def is_compound(first: str, second: str) -> bool:
    return f"{first} {singular(second)}" in GRAMMAR["compounds"]
