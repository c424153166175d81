"""Finds the stretch of a sentence that can go with a doubted thing, leaving the rest grammatical."""

from itertools import takewhile
from typing import NamedTuple

from veridical.grounding.language.lexicon import GRAMMAR, THINGS, readings
from veridical.grounding.language.phrases import Parse
from veridical.grounding.language.tokens import FINITE, JOINERS, Tag, Token, Tokens

_VERB_GROUP = (*FINITE, Tag.ING, Tag.ED, Tag.INFINITIVE, Tag.TO, Tag.ADVERB)
_ENDING_ADVERBS = ("together", "nearby", "outdoors", "indoors")
_SUBJECTS = (Tag.PRONOUN, Tag.THERE, Tag.DETERMINER, Tag.NUMBER)
_CLAUSE_OPENERS = ("and", "but", "while", "whereas", "as", "although", "though", "because", "where", "when", ";")


class Cut(NamedTuple):
    """Tokens `first:stop` give way to `words`."""

    first: int
    stop: int
    words: str = ""


def closing_mark(tokens: Tokens) -> int:
    """Where the closing punctuation begins."""
    stop = len(tokens)
    while stop and tokens[stop - 1].word in ".!?":
        stop -= 1
    return stop


def main_verb(tokens: Tokens, first: int = 0) -> int | None:
    """The first finite verb from `first` on that belongs to no relative or subordinate clause."""
    embedded = False
    for index in range(first, len(tokens)):
        tag = tokens[index].tag
        if tag in (Tag.RELATIVE, Tag.SUBORDINATOR):
            embedded = True
        elif tag in FINITE and tokens.at(tokens.skip(index - 1, -1, Tag.ADVERB)).tag not in FINITE:
            if not embedded:
                return index
            embedded = False
    return None


def _opens_clause(parse: Parse, index: int) -> bool:
    """Whether the token is an "and", a "while" or the like, with a subject and a verb of its own after it."""
    tokens, item = parse.tokens, parse.item_at.get(index + 1)
    has_subject = item is item.siblings[0] if item else tokens.at(index + 1).tag in _SUBJECTS
    if tokens.at(index).word not in _CLAUSE_OPENERS or not has_subject:
        return False
    bare = item.phrases[0] if item and item.first == item.phrases[0].nouns.start else None
    if bare and bare.category == "thing" and not bare.plural:
        return False  # "makes the pear and apple stand out"
    verb = main_verb(tokens, index + 1)
    if verb is None or tokens[verb - 1].tag is Tag.CONJUNCTION:
        return False
    return all(token.tag is not Tag.COMMA for token in tokens[index:verb])


def points_back(tokens: list[Token]) -> bool:
    return any(token.word in GRAMMAR["pointing_back"] for token in tokens)


def _with_all_that_hangs_on(parse: Parse, first: int, stop: int) -> Cut | None:
    """Cuts `first:stop` and what may depend on it: up to the main verb, the next clause, or the end."""
    tokens = parse.tokens
    first -= tokens.at(first - 1).tag is Tag.COMMA
    clause = max((index + 1 for index in range(first) if _opens_clause(parse, index)), default=0)
    verb = main_verb(tokens, clause)
    if first == clause or tokens[first - 1].tag in (Tag.CONJUNCTION, Tag.MARK):
        return None
    if verb is not None and verb >= stop:
        verb = tokens.skip(verb - 1, -1, Tag.ADVERB) + 1
        comma = next((index for index in range(stop, verb) if tokens[index].tag is Tag.COMMA), None)
        if tokens[clause].tag in (Tag.PREPOSITION, Tag.ADVERB, Tag.ING, Tag.ED) and all(
            token.tag is not Tag.COMMA for token in tokens[clause : first + 1]
        ):
            return Cut(first, comma) if comma else None
        return None if any(token.tag is Tag.CONJUNCTION for token in tokens[stop:verb]) else Cut(first, verb)
    for index in range(stop, closing_mark(tokens)):
        if (
            tokens[index].word in ("and", "but", "while", ";")
            and _opens_clause(parse, index)
            and not points_back(tokens[index:])
        ):
            return Cut(first, index - (tokens[index - 1].tag is Tag.COMMA))
    return Cut(first, closing_mark(tokens))


def _cut_opening(parse: Parse, stop: int) -> Cut | None:
    """As in "Next to the sink, there is a towel"."""
    tokens = parse.tokens
    follows = tokens.at(stop + 1)
    if tokens.at(stop).tag is Tag.COMMA and (follows.tag is Tag.THERE or stop + 1 in parse.item_at):
        rest = tokens[stop + 1 :]
        if main_verb(tokens, stop + 1) is not None and not points_back(rest):
            return Cut(0, stop + 1)
    return None


def _cut_clause(parse: Parse, index: int) -> Cut | None:
    """Cuts the trailing clause that holds the token."""
    tokens = parse.tokens
    for first in range(index, 0, -1):
        if _opens_clause(parse, first):
            verb = main_verb(tokens)
            if verb is None or verb > first:
                return None
            return Cut(first - (tokens[first - 1].tag is Tag.COMMA), closing_mark(tokens))
    return None


def _cut_verb_phrase(parse: Parse, verb: int, stop: int) -> Cut | None:
    """Cuts a verb, which cannot stand without what follows it up to `stop`."""
    tokens = parse.tokens
    first = tokens.skip(verb - 1, -1, *_VERB_GROUP) + 1
    before, group = tokens.at(first - 1), tokens[first : verb + 1]
    joined = tokens.skip(stop, 1, Tag.COMMA)
    if (
        tokens.at(joined).word == "and"
        and tokens.at(joined + 1).tag is tokens[verb].tag is Tag.ING
        and not points_back(tokens[joined:])
    ):
        return Cut(verb, joined + 1)  # "is wearing a hat and holding a cup"
    if before.tag is Tag.RELATIVE and before.word != "what" and tokens.at(first - 2).tag is not Tag.PREPOSITION:
        return _with_all_that_hangs_on(parse, first - 1, stop)
    if before.word in ("and", "while", "but"):
        earlier = any(token.tag in (*FINITE, Tag.ING, Tag.ED) for token in tokens[: first - 1])
        return _with_all_that_hangs_on(parse, first - 1, stop) if earlier else None
    if any(token.tag in FINITE for token in group):
        return _cut_clause(parse, first)
    if first == 0:
        return _cut_opening(parse, stop)
    if before.tag is Tag.PREPOSITION:
        return cut_prepositional(parse, first - 1, stop)
    if before.tag is Tag.COMMA or _can_end_on(parse, first - 1):
        return _with_all_that_hangs_on(parse, first, stop)
    return None


def _can_end_on(parse: Parse, index: int) -> bool:
    """Whether the token ends a noun phrase that says enough without what follows it."""
    tokens, item = parse.tokens, parse.item_at.get(index)
    if not item or item.stop != index + 1 or tokens.at(item.stop).word == "of":
        return False
    last, governor = item.phrases[-1], item.siblings[0].first - 1
    # ", with its paws in the air" needs its place.
    if tokens.at(governor).word == "with" and tokens.at(governor - 1).tag is Tag.COMMA and last.definite:
        return False
    is_place = last.definite and tokens.at(governor).tag is Tag.PREPOSITION
    return bool(last.category) or is_place or (last.head in THINGS["scenes"] and last.stop - last.first > 2)


def cut_first_clause(parse: Parse, index: int) -> Cut | None:
    """Cuts the opening clause that holds the token, if the next one can stand by itself."""
    tokens, verb = parse.tokens, main_verb(parse.tokens)
    joint = next((ahead for ahead in range(len(tokens)) if _opens_clause(parse, ahead)), None)
    if verb is None or joint is None or joint < max(verb, index) or points_back(tokens[joint:]):
        return None
    coordinated = tokens[joint].word in ("and", "while") and tokens[joint - 1].tag is Tag.COMMA
    is_plain = all(token.tag is not Tag.MARK and token.word not in GRAMMAR["hedges"] for token in tokens[:joint])
    return Cut(0, joint + 1) if coordinated and is_plain else None


def _rest_stands(parse: Parse, first: int, stop: int, complete: bool) -> bool:
    """Whether what follows a prepositional phrase hangs on the words before it, and so can stay."""
    tokens, places = parse.tokens, GRAMMAR["places_prepositions"]
    before, preposition, inside = tokens[first - 1], tokens[first].word, parse.item_at.get(stop - 1)
    if tokens.at(stop).tag is Tag.ING and preposition in ("in", "with"):  # "a man in a hat riding a horse"
        return complete and inside is not None and inside.phrases[-1].category == "part"
    # "lies on a rug near the stove"
    another_place = preposition in places and tokens.at(stop).word in places and stop + 1 in parse.item_at
    wants_place = before.tag is Tag.BE or readings(before.word).verb in GRAMMAR["placing_verbs"]
    return another_place and (complete or wants_place) and not points_back(tokens[stop:])


def _is_negated(tokens: Tokens, index: int) -> bool:
    """Without its last words, "there are no people on the pier" would deny more than it did."""
    clause = takewhile(lambda token: token.word not in (",", ";", "but"), reversed(tokens[:index]))
    return any(token.word in GRAMMAR["denials"] for token in clause)


def cut_prepositional(parse: Parse, first: int, stop: int) -> Cut | None:
    """Cuts the prepositional phrase `first:stop`, and whatever cannot stand without it."""
    tokens = parse.tokens
    while tokens.at(first - 1).tag in (Tag.PREPOSITION, Tag.ADVERB) and tokens[first - 1].word not in _ENDING_ADVERBS:
        first -= 1
    if first == 0:
        return _cut_opening(parse, stop)
    if _is_negated(tokens, first):
        return None
    before = tokens[first - 1]
    is_verb = before.tag in (Tag.VERB, Tag.ING, Tag.ED, Tag.INFINITIVE) or before.word in ("visible", "present")
    ends_well = is_verb and (readings(before.word).verb or before.word) in GRAMMAR["complete_verbs"]
    complete = ends_well or before.tag is Tag.ADVERB or _can_end_on(parse, first - 1)
    if _rest_stands(parse, first, stop, complete):
        return Cut(first, stop)
    if complete or before.tag in JOINERS:
        return _with_all_that_hangs_on(parse, first - (before.tag is Tag.CONJUNCTION), stop)
    is_predicate = before.tag is Tag.ADJECTIVE and tokens.at(first - 2).tag in (*_VERB_GROUP, Tag.COMMA)
    if is_verb or is_predicate or before.tag is Tag.BE:
        return _cut_verb_phrase(parse, first - 1, stop)
    item = parse.item_at.get(first - 1)
    return cut_noun_phrase(parse, item.first, stop) if item and len(item.siblings) == 1 else None


def cut_noun_phrase(parse: Parse, first: int, stop: int) -> Cut | None:
    """Cuts the smallest phrase or clause around a noun phrase that is no part of a list."""
    tokens = parse.tokens
    governor = tokens.skip(first - 1, -1, Tag.ADVERB)
    if _opens_clause(parse, governor):
        return _cut_clause(parse, governor)
    match tokens.at(governor).tag:
        case Tag.PREPOSITION | Tag.TO if tokens[governor].word != "of":
            return cut_prepositional(parse, governor, stop)
        case Tag.ING | Tag.ED | Tag.VERB | Tag.INFINITIVE | Tag.BE | Tag.AUXILIARY:
            return _cut_verb_phrase(parse, governor, stop)
        case Tag.CONJUNCTION if tokens.at(stop).tag not in FINITE and (main_verb(tokens) or 0) < governor:
            listed = (
                tokens.at(governor - 1).tag is Tag.COMMA
                and sum(token.tag is Tag.COMMA for token in tokens[:governor]) > 1
            )
            return None if listed else _with_all_that_hangs_on(parse, governor, stop)
        case Tag.COMMA if tokens.at(governor + 1).word in GRAMMAR["hedges"]:
            return _with_all_that_hangs_on(parse, governor + 1, stop)
    return None
