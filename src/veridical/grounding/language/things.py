"""Whether a noun names something visible, and of what sort."""

import re
from typing import Literal

from veridical.grounding.language.lexicon import GRAMMAR, NON_THINGS, THINGS, readings

Category = Literal["thing", "part", "stuff", "place", "generic"]

_CATEGORIES: dict[str, Category | None] = {
    **dict.fromkeys(frozenset().union(*NON_THINGS.values())),
    **dict.fromkeys(THINGS["concrete"] | THINGS["people"], "thing"),
    **dict.fromkeys(THINGS["generic"], "generic"),
    **dict.fromkeys(THINGS["place"], "place"),
    **dict.fromkeys(THINGS["stuff"], "stuff"),
    **dict.fromkeys(THINGS["part"], "part"),
}
_ABSTRACT_ENDING = re.compile(r"..(?:[ts]ion|ness|ity|ment|[ae]nc[ey]|ism|ship|hood|logy|graphy|tude|acy|ics|ing)$")


_VERBS_THAT_ARE_THINGS = GRAMMAR["photo_nouns"] | GRAMMAR["ing_nouns"]


def is_listed_thing(noun: str) -> bool:
    return _CATEGORIES.get(noun) is not None


def category_of(thing: str) -> Category | None:
    """The category of a singular noun or compound, or None if it names nothing visible."""
    words = thing.split(" ")
    last_two, head = " ".join(words[-2:]), words[-1]
    for name in (thing, last_two):
        if name in _CATEGORIES:
            return _CATEGORIES[name]
        if name in GRAMMAR["compounds"]:
            return _CATEGORIES.get(head) or "thing"
    if head in _CATEGORIES:
        return _CATEGORIES[head]
    # A word that is nearly always a verb makes an abstract noun: "a try", "a soak".
    is_deed = readings(head).usual.startswith("VB") and head not in _VERBS_THAT_ARE_THINGS
    if is_deed or len(head) < 2 or (_ABSTRACT_ENDING.search(head) and head not in _VERBS_THAT_ARE_THINGS):
        return None
    return "thing"
