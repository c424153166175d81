"""Whether a sentence only says things again."""

import re

_MOST_REPEATED = 0.4  # the share of a sentence's four-word runs that may have been said before
_BETWEEN_MEMBERS = re.compile(r",? (?:and|or|including|includes|such as|possibly|likely) |, |\.$")


def repeats(sentence: str, earlier: str) -> bool:
    runs = _runs(sentence)
    if len(runs) - len(set(runs) - set(_runs(earlier))) > _MOST_REPEATED * len(runs):
        return True
    members = [member for member in _BETWEEN_MEMBERS.split(sentence.lower()) if member]  # of its lists
    return len(set(members)) < len(members)


def _runs(text: str) -> list[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return [tuple(words[index : index + 4]) for index in range(len(words) - 3)]
