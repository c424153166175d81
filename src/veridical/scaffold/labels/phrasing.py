"""The words of questions and answers that are made from labels."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files

from veridical.grounding.language import pluralize, with_article
from veridical.grounding.language.inflection import is_plural

WORDINGS: dict[str, dict[str, list[str]]] = tomllib.loads((files(__package__) / "wordings.toml").read_text())
SAID = {"left_of": "to the left of", "right_of": "to the right of", "in_front_of": "in front of"}


def worded(wording: str, subjects: Sequence[str], **more: str) -> str:
    x = subjects[0]
    text = wording.format(x=x, y=subjects[-1], a_x=with_article(x), xs=pluralize(x), **{"is": be(x)}, **more)
    return re.sub(r"(^|[.?] )([a-z])", lambda start: start[1] + start[2].upper(), text)


def be(name: str) -> str:
    return "are" if is_plural(name.rpartition(" ")[2]) else "is"


def said(relation: str) -> str:
    return SAID.get(relation, relation)


def denial(name: str) -> str:
    return f"There {be(name)} no {name} in the image."


def denied_in(answer: str) -> str | None:
    match = re.fullmatch(r"There (?:is|are) no (.+) in the image\.", answer)
    return match[1] if match else None
