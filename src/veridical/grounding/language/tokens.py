"""Cuts a sentence into words, and marks the closed classes: articles, prepositions, numbers and so on."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from num2words import num2words

from veridical.grounding.language.lexicon import GRAMMAR
from veridical.grounding.language.sentences import LIST_MARKER


class Tag(Enum):
    OPEN = auto()  # a content word that is yet to be tagged
    NOUN = auto()
    NAME = auto()
    ADJECTIVE = auto()
    ADVERB = auto()
    VERB = auto()  # finite
    INFINITIVE = auto()
    ING = auto()
    ED = auto()
    BE = auto()
    AUXILIARY = auto()
    DETERMINER = auto()
    NUMBER = auto()
    POSSESSIVE = auto()
    PRONOUN = auto()
    THERE = auto()
    PREPOSITION = auto()
    TO = auto()
    CONJUNCTION = auto()
    SUBORDINATOR = auto()
    RELATIVE = auto()
    QUOTE = auto()
    COMMA = auto()
    MARK = auto()  # other punctuation, and what lies beyond the sentence


FINITE = (Tag.VERB, Tag.BE, Tag.AUXILIARY)
JOINERS = (Tag.COMMA, Tag.CONJUNCTION)


@dataclass(slots=True)
class Token:
    text: str
    word: str  # lower case
    start: int
    end: int
    tag: Tag


class Tokens(list[Token]):
    """A sentence's tokens. Rules look to both sides freely, so `at` answers beyond the ends too."""

    def at(self, index: int) -> Token:
        return self[index] if 0 <= index < len(self) else Token("", "", 0, 0, Tag.MARK)

    def skip(self, index: int, step: int, *tags: Tag) -> int:
        """The first index, going from `index` by `step`, whose token has none of the tags."""
        while 0 <= index < len(self) and self[index].tag in tags:
            index += step
        return index


NUMBERS: dict[str, int] = {num2words(value): value for value in range(100)}

_CLOSED = {
    word: tag
    for words, tag in (
        (GRAMMAR["adverbs"] | GRAMMAR["negators"], Tag.ADVERB),
        (GRAMMAR["determiners"], Tag.DETERMINER),
        (GRAMMAR["pronouns"], Tag.PRONOUN),
        (GRAMMAR["prepositions"], Tag.PREPOSITION),
        (GRAMMAR["conjunctions"], Tag.CONJUNCTION),
        (GRAMMAR["subordinators"], Tag.SUBORDINATOR),
        (GRAMMAR["relatives"], Tag.RELATIVE),
        (GRAMMAR["be"], Tag.BE),
        (GRAMMAR["auxiliaries"], Tag.AUXILIARY),
        (NUMBERS, Tag.NUMBER),
        (["to"], Tag.TO),
        (["there"], Tag.THERE),
        (["'s"], Tag.POSSESSIVE),
        ([","], Tag.COMMA),
    )
    for word in words
}
_PHRASES = [word for word in _CLOSED if " " in word or "." in word or "/" in word]
_PHRASES += [compound for compound in GRAMMAR["compounds"] if " of " in compound]
_TOKEN = re.compile(
    r"""(?P<quote>(?<!\w)(?:["“][^"“”]{1,300}["”]|'[^']{1,80}'(?!\w)))"""
    rf"|(?:{'|'.join(map(re.escape, sorted(_PHRASES, key=len, reverse=True)))})(?![\w-])"
    r"|\d+(?:[.,:]\d+)+|[^\W_]+(?=n't\b)|n't\b|(?<=\w)'(?:s|re|ve|ll|m|d)\b|(?P<owners>(?<=s)'(?=\s))"
    r"|o'clock|[^\W_]+(?:-[^\W_]+)*|[^\s*_#]",
    re.IGNORECASE,
)


def _closed_tag(word: str) -> Tag:
    if word in _CLOSED:
        return _CLOSED[word]
    if word[0].isdigit():
        return Tag.ADJECTIVE if any(map(str.isalpha, word)) else Tag.NUMBER
    return Tag.OPEN if word[0].isalpha() else Tag.MARK


def tokenize(sentence: str) -> Tokens:
    plain = sentence.replace("\u2019", "'").replace("\u2018", "'")
    marker = LIST_MARKER.match(plain)
    tokens = Tokens()
    for match in _TOKEN.finditer(plain, marker.end() if marker else 0):
        word = match[0].lower()
        tag = Tag.QUOTE if match["quote"] else Tag.POSSESSIVE if match["owners"] else _closed_tag(word)
        tokens.append(Token(match[0], word, match.start(), match.end(), tag))
    return tokens
