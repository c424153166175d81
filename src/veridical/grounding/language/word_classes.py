"""Tags that need no parse: a word's likeliest part of speech, and which capitalised words are names."""

import re
from functools import lru_cache

from veridical.grounding.language.inflection import is_compound, singular
from veridical.grounding.language.lexicon import GRAMMAR, readings, usual_tags
from veridical.grounding.language.things import is_listed_thing
from veridical.grounding.language.tokens import FINITE, Tag, Tokens

_ADJECTIVE_ENDING = re.compile(r"(?:ous|ful|less|ish|able|ible|esque|ic|ive|-(?:like|style|up|down|free|in|on|out))$")
_PENN = {"NN": Tag.NOUN, "JJ": Tag.ADJECTIVE, "RB": Tag.ADVERB, "VB": Tag.VERB}
_LONGEST_LABEL = 7


def is_photo_noun(word: str) -> bool:
    """Whether our own lists know the word as a thing."""
    one = singular(word)
    return not GRAMMAR["photo_nouns"].isdisjoint((word, one)) or is_listed_thing(one)


@lru_cache(maxsize=50_000)
def likeliest_tag(word: str) -> Tag:
    known = readings(word)
    if word in GRAMMAR["adjectives"] or word in GRAMMAR["colors"]:
        return Tag.ADJECTIVE
    if is_photo_noun(word) or singular(word) in GRAMMAR["ing_nouns"]:
        return Tag.NOUN
    if "-" in word:
        first, _, last = word.rpartition("-")
        ends_in_noun = likeliest_tag(last) is Tag.NOUN and not _ADJECTIVE_ENDING.search(word)
        describes = known.usual.startswith("JJ") or likeliest_tag(first.partition("-")[0]) is not Tag.NOUN
        return Tag.NOUN if known.nouns or (ends_in_noun and not describes) else Tag.ADJECTIVE
    if word.endswith("ing") and (known.verb or not known.nouns):
        return Tag.ING if known.verb or not known.adjective else Tag.ADJECTIVE
    if known.usual in ("VBD", "VBN") or (word.endswith("ed") and known.verb != word and not known.nouns):
        return Tag.ED
    if known.usual[:2] in _PENN:
        return _PENN[known.usual[:2]]
    if known.nouns:
        return Tag.NOUN
    if known.adjective or _ADJECTIVE_ENDING.search(word):
        return Tag.ADJECTIVE
    return Tag.VERB if known.verb else Tag.ADVERB if word.endswith("ly") else Tag.NOUN


def label_length(tokens: Tokens) -> int:
    """How many tokens make up a label such as "Dining Table:", or 0."""
    colon = next((index for index, token in enumerate(tokens[:_LONGEST_LABEL]) if token.word == ":"), 0)
    return 0 if any(token.tag in FINITE for token in tokens[:colon]) else colon


def mark_names(tokens: Tokens) -> None:
    content = [token for token in tokens if token.tag is Tag.OPEN]
    is_clause = any(token.tag in FINITE and token.text.islower() for token in tokens)
    if len(content) > 1 and not is_clause and all(token.text[0].isupper() for token in content):
        return  # a heading, or shouting
    for index in range(label_length(tokens), len(tokens)):
        token, before, after = tokens[index], tokens.at(index - 1), tokens.at(index + 1)
        if token.tag is not Tag.OPEN or token.text.islower() or token.word in GRAMMAR["common_capitals"]:
            continue
        usual = usual_tags().get(token.text, "")
        if is_compound(token.word, after.word):
            continue
        opens = before.tag is Tag.MARK and before.word != "("
        if usual == "JJ" and not after.text.istitle():
            token.tag = Tag.OPEN if opens else Tag.ADJECTIVE  # "a European city"
        elif not opens or (usual == "NNP" and (not readings(token.word).known or after.text.istitle())):
            token.tag = Tag.NAME
