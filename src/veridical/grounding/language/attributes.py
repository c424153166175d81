"""The colours, counts and positions that a sentence gives its things."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from veridical.grounding.language.lexicon import GRAMMAR, NON_THINGS, readings
from veridical.grounding.language.phrases import Item, Parse, Phrase
from veridical.grounding.language.tokens import FINITE, JOINERS, NUMBERS, Tag, Token

_COLOR = re.compile(rf"(?:(?:light|dark|bright|pale)-)?({'|'.join(GRAMMAR['colors'])})(?:-colou?red)?")
_BETWEEN_THINGS = {"above": "above", "below": "below", "under": "below", "underneath": "below", "beneath": "below"}
_BETWEEN_THINGS |= {
    word: side for side in ("left", "right") for word in GRAMMAR["prepositions"] if side in word.split()
}
_THE_PHOTO = NON_THINGS["picture"] | {"frame"}
_PREDICATE = (Tag.ADVERB, Tag.BE, Tag.AUXILIARY, Tag.VERB, Tag.ING, Tag.ED, Tag.TO, Tag.INFINITIVE, Tag.RELATIVE)


class Attribute(NamedTuple):
    kind: Literal["color", "count", "relation"]
    start: int
    end: int
    about: Phrase
    value: str
    other: Phrase | None = None
    hedged: bool = False


def is_color(token: Token) -> bool:
    return token.tag is Tag.ADJECTIVE and bool(_COLOR.fullmatch(token.word))


def _colors(tokens: list[Token], about: Phrase, hedged: bool = False) -> Iterator[Attribute]:
    hedged = hedged or any(token.word == "or" for token in tokens)
    for token, after in zip(tokens, [*tokens[1:], None], strict=False):
        shades_next = after is not None and is_color(after) and token.word in ("navy", "golden", "cream")
        if is_color(token) and not shades_next and (color := _COLOR.fullmatch(token.word)):
            yield Attribute(
                "color", token.start + color.start(1), token.start + color.end(1), about, color[1], None, hedged
            )


def _subject_before(parse: Parse, index: int) -> Item | None:
    """The item that a verb or a position at `index` is said of: the lamp, in "a lamp on the desk is red"."""
    tokens = parse.tokens
    end = tokens.skip(index - 1, -1, *_PREDICATE)
    between = tokens[end + 1 : index]
    if any(token.word in GRAMMAR["denials"] for token in between):
        return None
    item = parse.item_at.get(end - (tokens.at(end).tag is Tag.COMMA and tokens.at(end + 1).tag is Tag.RELATIVE))
    if any(token.tag in FINITE for token in between) and between[0].tag is not Tag.RELATIVE:
        for _ in range(4):
            if item and tokens.at(item.first - 1).tag in (Tag.PREPOSITION, Tag.ING):
                item = parse.item_at.get(tokens.skip(item.first - 1, -1, Tag.PREPOSITION, Tag.ING, Tag.ED, Tag.ADVERB))
    return item


def _predicate_colors(parse: Parse) -> Iterator[Attribute]:
    tokens = parse.tokens
    for index, token in enumerate(tokens):
        if token.tag is not Tag.BE and token.word not in ("be", "painted", "colored", "appears", "looks"):
            continue
        start = tokens.skip(index + 1, 1, Tag.ADVERB)
        first = start + (tokens.at(start).word == "in")
        item = parse.item_at.get(first)
        if item and item.phrases[0].thing in ("color", "colour"):  # "is a deep red color"
            stop = item.phrases[0].stop
        else:
            stop = first = first + (tokens.at(first).word == "a")
            while tokens.at(stop).tag in (Tag.ADJECTIVE, *JOINERS) and stop not in parse.item_at:
                stop += 1
        is_clothing = tokens.at(start).word == "in" and token.word != "painted"
        if stop > first and not is_clothing and (subject := _subject_before(parse, start)):
            hedged = token.word in ("be", "appears", "looks") or tokens.at(index + 1).word in GRAMMAR["hedges"]
            yield from _colors(tokens[first:stop], parse.main_phrase(subject), hedged)


def _count(parse: Parse, phrase: Phrase) -> Iterator[Attribute]:
    tokens = parse.tokens
    index = tokens.skip(phrase.first, 1, Tag.DETERMINER)
    token, before = tokens.at(index), tokens.at(index - 1)
    value = str(NUMBERS.get(token.word, token.word))
    if (
        token.tag is not Tag.NUMBER
        or not re.fullmatch("[1-9][0-9]{0,2}", value)
        or tokens.at(index + 1).tag is Tag.NUMBER
    ):
        return
    # "One man waves" picks a man out, and does not count the men.
    counts = (
        before.word in ("only", "just", "exactly")
        if value == "1"
        else phrase.plural or phrase.head in ("sheep", "deer", "fish")
    )
    if counts and tokens[phrase.nouns[-1]].end == tokens[phrase.stop - 1].end:
        hedged = before.word in GRAMMAR["approximations"] or before.word in ("or", "to", "other", "another")
        yield Attribute("count", token.start, token.end, phrase, value, None, hedged)


def _position_subject(parse: Parse, first: int, stop: int) -> Item | None:
    tokens = parse.tokens
    if first > 0:
        return _subject_before(parse, first - (tokens[first - 1].word == "visible"))
    # "To the left of the sink, there is a towel."
    return parse.item_at.get(tokens.skip(stop, 1, Tag.COMMA, Tag.THERE, Tag.BE, Tag.ADVERB, Tag.VERB))


def _is_a_direction(parse: Parse, index: int) -> bool:
    """As in "tilted to the left", which says nothing of where a thing is."""
    verb = parse.tokens.at(parse.tokens.skip(index - 1, -1, Tag.ADVERB))
    stays = readings(verb.word).verb in GRAMMAR["placing_verbs"] | {"sit", "stand", "park", "see", "seat"}
    return verb.tag in (Tag.VERB, Tag.ING, Tag.ED, Tag.INFINITIVE) and not stays


def _relations(parse: Parse) -> Iterator[Attribute]:
    tokens = parse.tokens
    for index, token in enumerate(tokens):
        item = parse.item_at.get(index + 1)
        if token.tag is not Tag.PREPOSITION or not item or item.first <= index:  # an "of" lies inside its item
            continue
        other: Phrase | None
        if token.word in _BETWEEN_THINGS:
            value, last, other = _BETWEEN_THINGS[token.word], index, parse.main_phrase(item)
            if other.thing in _THE_PHOTO and value in ("left", "right"):
                other, last = None, item.stop - 1
            elif not other.category:
                continue
        else:
            place, whole = item.phrases[0], item.phrases[1:]
            words = [inner.word for inner in tokens[place.first : place.stop]]
            sides = {"left", "right"}.intersection(word.removesuffix("-hand") for word in words)
            of_photo = all(phrase.thing in _THE_PHOTO for phrase in whole)
            if (
                len(sides) != 1
                or words[0] != "the"
                or words[-1] not in ("left", "right", "side", "corner", "edge", "half")
                or not of_photo
            ):
                continue
            if token.word in ("to", "toward", "towards", "from") and _is_a_direction(parse, index):
                continue
            value, last, other = sides.pop(), item.stop - 1, None
        if subject := _position_subject(parse, index, item.stop):
            yield Attribute("relation", token.start, tokens[last].end, parse.main_phrase(subject), value, other)


def find_attributes(parse: Parse) -> Iterator[Attribute]:
    for item in parse.items:
        main = parse.main_phrase(item)
        for phrase in item.phrases:
            if phrase.nouns:
                about = main if phrase.thing in ("pair", "piece", "sheet") else phrase
                yield from _colors(parse.tokens[phrase.first : phrase.nouns[0]], about)
                yield from _count(parse, phrase)
    yield from _predicate_colors(parse)
    yield from _relations(parse)
