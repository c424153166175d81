"""Whether a sentence only says things again."""

import re
from itertools import combinations

from veridical.grounding.language.assertions import find_assertions

_MOST_REPEATED = 0.4  # the share of a sentence's four-word runs that may have been said before
_BETWEEN_MEMBERS = re.compile(r",? (?:and|or|including|includes|such as|possibly|likely) |, |\.$")


def repeats(sentence: str, earlier: str) -> bool:
    """A sentence that names a new thing may be built like an earlier one, but not list a thing twice."""
    things = [claim.head for claim in find_assertions(sentence) if claim.kind == "object"]
    members = [member for member in _BETWEEN_MEMBERS.split(sentence.lower()) if member]
    twice = any(f" {first}".endswith(f" {second}") for first, second in combinations(members, 2))
    if twice and len(set(things)) < len(things):
        return True
    runs, said = _runs(sentence), earlier.lower()
    is_old = all(thing in said for thing in things)
    return is_old and len(runs) - len(set(runs) - set(_runs(earlier))) > _MOST_REPEATED * len(runs)


def _runs(text: str) -> list[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return [tuple(words[index : index + 4]) for index in range(len(words) - 3)]
