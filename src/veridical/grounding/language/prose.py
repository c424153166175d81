"""Tells English prose from code, JSON's scaffolding and other languages."""

import re

from veridical.grounding.language.lexicon import GRAMMAR, readings
from veridical.grounding.language.sentences import split_sentences

_FENCE = re.compile(r"```(?P<language>[^\n`]*)(?P<body>.*?)(?:```|\Z)", re.DOTALL)
_NOT_PROSE = re.compile(r"`[^`\n]+`|\b(?:https?://|www\.)\S+|</?[a-z_]{1,30}>")
_JSON_LINE = re.compile(
    r"""^[ \t]*+(?:[\[{][\[{ \t]*+"|"[^"\n]*+"[ \t]*+(?::|,?[ \t\]}]*+$|,[ \t]*")).*|\{[ \t]*".*""", re.MULTILINE
)
_JSON_STRING = re.compile(r'"(?P<inside>(?:[^"\\]|\\.)*+)"?(?P<key>\s*:)?|[^"]+')
_WORD = re.compile(r"[^\W\d_]+")
_ENGLISH = frozenset().union(*(GRAMMAR[name] for name in ("determiners", "prepositions", "be", "conjunctions")))


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _unfence(block: re.Match[str]) -> str:
    if block["language"].strip() in ("json", "") and block["body"].lstrip().startswith(("{", "[")):
        return (" " * (3 + len(block["language"])) + block["body"]).ljust(len(block[0]))
    return "\n" * len(block[0])


def _value_on_its_own_line(piece: re.Match[str]) -> str:
    if piece["inside"] is None or piece["key"]:
        return _blank(piece)
    return ("\n" + re.sub(r"\\.", _blank, piece["inside"]).replace("_", " ")).ljust(len(piece[0]), "\n")


def prose_sentences(text: str) -> list[tuple[int, str]]:
    """Each sentence of prose, with its offset. All else is blanked out, so that offsets still hold."""
    text = _FENCE.sub(_unfence, text)
    text = _JSON_LINE.sub(lambda line: _JSON_STRING.sub(_value_on_its_own_line, line[0]), text)
    text = _NOT_PROSE.sub(_blank, text)
    return [(start, text[start:end]) for start, end in split_sentences(text)]


def is_foreign(sentence: str) -> bool:
    words = _WORD.findall(re.sub(r'["“][^"“”]*["”]', "", sentence))
    lowered = [word.lower() for word in words]
    english = sum(word in _ENGLISH for word in lowered)
    if sum(max(word) > "\u024f" for word in words) > english:
        return True
    # Capitalised words may be names, in any language.
    strange = sum(word.islower() and not readings(word).known for word in words)
    foreign = sum(word in GRAMMAR["foreign"] for word in lowered)
    if foreign > english and foreign + strange >= 2:
        return True
    if len(words) > 1 and not any(readings(word).known or word in _ENGLISH for word in lowered):
        return True
    return english <= 1 and strange >= 3 and strange > len(words) / 2
