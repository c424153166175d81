"""Groups a tagged sentence into noun phrases, and those into lists."""

from dataclasses import dataclass, field
from itertools import pairwise

from veridical.grounding.language.lexicon import GRAMMAR, THINGS
from veridical.grounding.language.naming import name_phrase
from veridical.grounding.language.tagging import tag_sentence
from veridical.grounding.language.things import Category
from veridical.grounding.language.tokens import FINITE, Tag, Tokens

_NOMINAL = (Tag.NOUN, Tag.NAME)


@dataclass(eq=False)
class Phrase:
    """A noun phrase, as token indices: "the two red fire trucks" is `first:stop`, and "fire trucks" is `nouns`."""

    first: int
    stop: int
    nouns: range
    thing: str
    plural: bool
    category: Category | None
    definite: bool

    @property
    def head(self) -> str:
        return self.thing.partition(" of ")[0].rpartition(" ")[2]


@dataclass(eq=False)
class Item:
    """A whole chain such as "a plate of the chef's rice", and the list that it stands in."""

    phrases: list[Phrase]
    siblings: list["Item"] = field(default_factory=list, repr=False)

    @property
    def first(self) -> int:
        return self.phrases[0].first

    @property
    def stop(self) -> int:
        return self.phrases[-1].stop


@dataclass
class Parse:
    tokens: Tokens
    items: list[Item]

    def __post_init__(self) -> None:
        self.item_at = {index: item for item in self.items for index in range(item.first, item.stop)}

    def main_phrase(self, item: Item) -> Phrase:
        """What the item is about: the dogs in "a group of dogs", the tail in "the dog's tail"."""
        for phrase in item.phrases[:-1]:
            if phrase.thing not in THINGS["portions"] and self.tokens.at(phrase.stop).tag is not Tag.POSSESSIVE:
                return phrase
        return item.phrases[-1]


def _phrase_stop(tokens: Tokens, first: int) -> int:
    """Where the run of determiners, modifiers and nouns that begins at `first` ends."""
    index = tokens.skip(first, 1, Tag.DETERMINER, Tag.NUMBER)
    while True:
        token, before, after = tokens.at(index), tokens.at(index - 1), tokens.at(index + 1)
        joins = token.tag in (Tag.COMMA, Tag.CONJUNCTION) and before.tag in (Tag.ADJECTIVE, Tag.COMMA)
        joins = joins and after.tag in (Tag.ADJECTIVE, Tag.CONJUNCTION, Tag.ADVERB)
        inner = token.tag in (Tag.NUMBER, Tag.QUOTE) or (
            token.tag is Tag.ADVERB and after.tag in (Tag.ADJECTIVE, Tag.ADVERB)
        )
        # "a metal rectangular tray"
        material = (
            token.word in GRAMMAR["materials"] and after.tag is Tag.ADJECTIVE and tokens.at(index + 2).tag is Tag.NOUN
        )
        if not (token.tag is Tag.ADJECTIVE or material or (index > first and (joins or inner))):
            return tokens.skip(index, 1, *_NOMINAL)
        index += 1


def _phrase(tokens: Tokens, first: int, stop: int) -> Phrase:
    definite = any(token.word in GRAMMAR["definite"] for token in tokens[first : min(stop, first + 2)])
    return Phrase(first, stop, *name_phrase(tokens, first, stop), definite)


def _find_phrases(tokens: Tokens) -> list[Phrase]:
    phrases, index = [], 0
    while index < len(tokens):
        stop = _phrase_stop(tokens, index)
        counts_out = stop > index and tokens.at(stop).word == "of" and tokens[stop - 1].tag is Tag.NUMBER
        if (stop > index and tokens[stop - 1].tag in _NOMINAL) or counts_out:
            phrases.append(_phrase(tokens, index, stop))
        elif tokens[index].tag is Tag.PRONOUN and tokens.at(index + 1).word == "of":
            phrases.append(_phrase(tokens, index, index + 1))
        index = max(stop, index + 1)
    return phrases


def _is_person(item: Item) -> bool:
    return any(phrase.head in THINGS["people"] for phrase in item.phrases)


def _continues_list(tokens: Tokens, run: list[Item], item: Item, has_verb: bool) -> bool:
    gap = tokens[run[-1].stop : item.first]
    between = [token.tag for token in gap if token.tag is not Tag.ADVERB]
    only_comma = between == [Tag.COMMA]
    if between not in ([Tag.CONJUNCTION], [Tag.COMMA, Tag.CONJUNCTION]) and not (only_comma and len(gap) == 1):
        return False
    governor, after = tokens.at(run[0].first - 1), tokens.at(tokens.skip(item.stop, 1, Tag.ADVERB))
    opens_clause = governor.tag in (Tag.SUBORDINATOR, Tag.CONJUNCTION) or governor.word == ";"
    if after.tag in FINITE and (only_comma or (has_verb and not opens_clause)):
        return False  # the subject of a new clause
    if len(run) > 1 or governor.tag not in (Tag.PREPOSITION, Tag.ING):
        return True
    # "On the desk, a lamp and..."; "one parked by the gate, and a bus"
    if between == [Tag.COMMA, Tag.CONJUNCTION] or (only_comma and not has_verb and run[0].first <= 1):
        return False
    # "a cup on a tray and a book on a shelf"; "a man in a hat and a woman"
    parallel = after.word == governor.word or after.tag is governor.tag is Tag.ING
    changes_topic = (_is_person(item) and not _is_person(run[0])) or not run[0].phrases[-1].category
    return not parallel and not (
        changes_topic and governor.word not in ("with", "including", "such as") and item.phrases[-1].category
    )


def _link_lists(tokens: Tokens, items: list[Item]) -> None:
    first_verb = next((index for index, token in enumerate(tokens) if token.tag in FINITE), len(tokens))
    run: list[Item] = []
    closed = False
    for item in items:
        joined = bool(run) and any(token.tag is Tag.CONJUNCTION for token in tokens[run[-1].stop : item.first])
        if run and (joined or not closed) and _continues_list(tokens, run, item, first_verb < item.first):
            run.append(item)
            closed = joined
        else:
            run, closed = [item], False
        item.siblings = run


def parse(sentence: str) -> Parse:
    tokens = tag_sentence(sentence)
    phrases = _find_phrases(tokens)
    items = [Item([phrase]) for phrase in phrases[:1]]
    for before, phrase in pairwise(phrases):
        link = tokens[before.stop]
        if phrase.first == before.stop + 1 and (link.word == "of" or link.tag is Tag.POSSESSIVE):
            phrase.definite |= link.tag is Tag.POSSESSIVE and before.definite
            items[-1].phrases.append(phrase)
        else:
            items.append(Item([phrase]))
    _link_lists(tokens, items)
    return Parse(tokens, items)
