"""Whether a sentence states, hedges or denies each thing that it names."""

from enum import Enum, auto

from veridical.grounding.language.lexicon import GRAMMAR
from veridical.grounding.language.phrases import Item, Parse, Phrase
from veridical.grounding.language.tokens import FINITE, Tag, Tokens


class Stance(Enum):
    STATED = auto()
    HEDGED = auto()
    DENIED = auto()  # or only compared with, or supposed


_REACH = 10


def _lead_in(parse: Parse, item: Item) -> list[str]:
    """The words between the item's list and the noun phrase or clause boundary before it."""
    words: list[str] = []
    index = item.siblings[0].first - 1
    while index >= 0 and index not in parse.item_at and len(words) < _REACH:
        token = parse.tokens[index]
        if token.tag in (Tag.COMMA, Tag.MARK) or token.word in ("but", "and", "while", "except", "besides"):
            break
        words.append(token.word)
        index -= 1
    return words[::-1]


def _said_to_be_unseen(tokens: Tokens, item: Item) -> bool:
    stop = item.siblings[-1].stop
    words = [token.word for token in tokens[stop : stop + 5]]
    if tokens.at(stop).tag not in FINITE:
        return False
    if words[1:2] in (["absent"], ["missing"], ["nowhere"], ["invisible"], ["out of"]):
        return words[1] != "out of" or not {"frame", "view", "sight"}.isdisjoint(words)
    negated = not (GRAMMAR["negators"] | {"cannot"}).isdisjoint(words[:2])
    return negated and "fully" not in words and "clearly" not in words and not GRAMMAR["unseen"].isdisjoint(words[1:4])


def _shares_denial(tokens: Tokens, item: Item, after_no: bool) -> bool:
    """Whether a denial of a list's first item reaches this one. It stops at the rug in "no chairs and a rug"."""
    starts_afresh = after_no and tokens[item.first].word in ("a", "an", "the", "two")
    return tokens[item.first - 1].word != "but" and not starts_afresh


def _denied(parse: Parse, item: Item, lead_in: list[str], previous: Stance, after_no: bool) -> bool:
    tokens = parse.tokens
    if _said_to_be_unseen(tokens, item) or tokens[item.first].word in ("no", "neither", "zero", "0"):
        return True
    if item.phrases[0].thing in ("lack", "absence", "shape") or _labels_nothing(tokens, item):
        return True
    if item is not item.siblings[0]:
        return previous is Stance.DENIED and _shares_denial(tokens, item, after_no)
    if tokens.at(item.first - 1).word in ("such as", "including", "like") and previous is Stance.DENIED:
        return True
    if item.phrases[0].definite:
        return False
    if not GRAMMAR["comparisons"].isdisjoint(lead_in):
        return "what" not in lead_in
    return not GRAMMAR["denials"].isdisjoint(lead_in)


def _labels_nothing(tokens: Tokens, item: Item) -> bool:
    """As in "People: none"."""
    stop = item.siblings[-1].stop
    return tokens.at(stop).word == ":" and any(token.word in GRAMMAR["denials"] for token in tokens[stop : stop + 5])


def _ends_hedge(tokens: Tokens, index: int, opener: int) -> bool:
    token, before = tokens[index], tokens.at(index - 1)
    if token.word in (";", ")") or (before.word == "and" and token.word in ("is", "are", "has", "have")):
        return True
    if before.tag is not Tag.COMMA:
        return False
    # "A shape, possibly a dog, holding a ball" doubts only the dog.
    was_aside = tokens.at(opener - 1).tag is Tag.COMMA and tokens.at(opener + 1).tag is Tag.DETERMINER
    if token.word == "with" or (was_aside and token.tag in (Tag.ING, Tag.ED, Tag.PREPOSITION, *FINITE)):
        return True
    return token.word in ("and", "but", "while") and any(
        ahead.tag in FINITE for ahead in tokens[index : index + _REACH]
    )


def _opens_hedge(tokens: Tokens, index: int) -> bool:
    word = tokens[index].word
    seems = word in GRAMMAR["seeming"] and tokens.at(index + 1).word in ("to", "that", "like")
    return seems or word in GRAMMAR["hedges"] or (word == "like" and tokens.at(index - 2).word == "what")


def _moods(tokens: Tokens) -> list[Stance]:
    """For each token, what the hedges and suppositions earlier in its clause make of a new thing named there."""
    found, mood, opener = [], Stance.STATED, 0
    for index, token in enumerate(tokens):
        if _ends_hedge(tokens, index, opener):
            mood = Stance.STATED
        if token.word in GRAMMAR["suppositions"]:
            mood, opener = Stance.DENIED, index
        elif mood is Stance.STATED and _opens_hedge(tokens, index):
            mood, opener = Stance.HEDGED, index
        found.append(mood)
    return found


def _only_a_purpose(parse: Parse, item: Item, lead_in: list[str]) -> bool:
    """As in "a rack for towels" and "waiting to board a train"."""
    before = parse.tokens.at(item.siblings[0].first - 1)
    return "for" in lead_in[-2:] or (before.tag is Tag.INFINITIVE and before.word != "be")


def stances(parse: Parse) -> dict[Phrase, Stance]:
    tokens, mood = parse.tokens, _moods(parse.tokens)
    found: dict[Phrase, Stance] = {}
    stance = Stance.STATED
    after_no = False  # whether an earlier member of the item's list opens with "no"
    for item in parse.items:
        after_no &= item is not item.siblings[0]
        lead_in = _lead_in(parse, item)
        alternative = "or" in (
            tokens.at(item.first - 1).word,
            tokens.at(item.stop).word,
            tokens.at(item.siblings[-1].first - 1).word,
        )
        if _denied(parse, item, lead_in, stance, after_no):
            stance = Stance.DENIED
        elif item.phrases[0].definite:
            stance = Stance.STATED
        elif mood[item.first] is Stance.STATED and (
            alternative
            or tokens.at(item.siblings[-1].stop).word in ("may", "might")
            or _only_a_purpose(parse, item, lead_in)
        ):
            stance = Stance.HEDGED
        else:
            stance = mood[item.first]
        after_no |= tokens[item.first].word == "no"
        for phrase in item.phrases:
            # "No part of the dog" and "possibly one of the people" take the dog and the people for granted.
            found[phrase] = Stance.STATED if phrase.definite and phrase is not item.phrases[0] else stance
    return found
