"""Takes doubted claims out of a sentence, and leaves it grammatical."""

import re
from collections.abc import Sequence
from itertools import pairwise

from veridical.grounding.language.assertions import Assertion, shifted
from veridical.grounding.language.attributes import is_color
from veridical.grounding.language.cuts import Cut, cut_first_clause, cut_noun_phrase, cut_prepositional
from veridical.grounding.language.inflection import indefinite_article
from veridical.grounding.language.lexicon import GRAMMAR
from veridical.grounding.language.lists import cut_list_item, drop_member
from veridical.grounding.language.phrases import Item, Parse, parse
from veridical.grounding.language.tokens import FINITE, JOINERS, Tag, Tokens

_NEEDS_A_COLOR = ("color", "colour", "hue", "shade", "tone", "tint")
_STRANDED = re.compile(r", \w+ing(?=\.$)")  # all that a cut left of ", standing by a car."


def _cut_color(parsed: Parse, index: int) -> list[Cut] | None:
    tokens = parsed.tokens
    first = index
    while tokens.at(first - 1).word in GRAMMAR["shades"] or tokens.at(first - 1).tag is Tag.ADVERB:
        first -= 1
    stop = index + 1 + (tokens.at(index + 1).word == "colored")
    # The adjectives that it is listed with.
    members = [(first, stop)]
    while (
        tokens.at(members[0][0] - 1).tag in JOINERS
        and tokens.at(last := tokens.skip(members[0][0] - 1, -1, *JOINERS)).tag is Tag.ADJECTIVE
    ):
        members.insert(0, (tokens.skip(last, -1, Tag.ADJECTIVE) + 1, last + 1))
    position, item = len(members) - 1, parsed.item_at.get(index)
    while (
        tokens.at(members[-1][1]).tag in JOINERS
        and tokens.at(start := tokens.skip(members[-1][1], 1, *JOINERS)).tag is Tag.ADJECTIVE
        and parsed.item_at.get(start) is item
    ):
        members.append((start, tokens.skip(start, 1, Tag.ADJECTIVE)))
    if len(members) > 1:
        return drop_member(tokens, members, position)
    return [Cut(first, stop)] if item and tokens.at(stop).word not in _NEEDS_A_COLOR else None


def _cut_count(tokens: Tokens, index: int) -> list[Cut] | None:
    before = tokens.at(index - 1)
    itemized = any(token.word in (":", "one", "both") for token in tokens[index + 1 :])
    if before.word in ("or", "to", "all", "of") or itemized:
        return None
    first = index - (
        before.word in GRAMMAR["approximations"] - {"around", "over"} or before.word in ("only", "just", "exactly")
    )
    return [Cut(first, index + 1, "a" if tokens[index].word in ("one", "1") else "")]


def _cut_contents(tokens: Tokens, item: Item, index: int) -> Cut | None:
    """A bowl of soup is still a bowl without the soup."""
    after = tokens.at(item.stop)
    if after.tag in (Tag.MARK, *FINITE, *JOINERS) or after.word in GRAMMAR["places_prepositions"]:
        for holder, held in pairwise(item.phrases):
            holds = holder.category == "thing" and not holder.definite and tokens[holder.stop].word == "of"
            if (
                holds
                and held.first <= index < held.stop
                and (after.tag not in JOINERS or item is not item.siblings[-1])
            ):
                return Cut(holder.stop, item.stop)
    return None


def _cuts_for(parsed: Parse, doubt: Assertion) -> list[Cut] | None:
    tokens = parsed.tokens
    index = next((index for index, token in enumerate(tokens) if token.start <= doubt.start < token.end), None)
    if index is None or doubt.kind == "foreign":
        return None
    if doubt.kind == "color":
        return _cut_color(parsed, index) if is_color(tokens[index]) else None
    if doubt.kind == "count":
        return _cut_count(tokens, index)
    item = parsed.item_at.get(index + (doubt.kind == "relation"))
    if not item:
        return None
    if doubt.kind == "relation":
        if sum(phrase.head == doubt.head for one in parsed.items for phrase in one.phrases) > 1:
            return None  # "the man on the left" tells him from the other man
        cut = cut_prepositional(parsed, index, item.siblings[-1].stop)
        return [cut] if cut else None
    if cut := _cut_contents(tokens, item, index):
        return [cut]
    if tokens.at(item.first - 1).tag in JOINERS and tokens.at(item.first - 2).tag is Tag.ADJECTIVE:
        return None  # in "a rural or farm setting", both belong to one noun
    if len(item.siblings) > 1:
        return cut_list_item(parsed, item)
    cut = cut_noun_phrase(parsed, item.first, item.stop) or cut_first_clause(parsed, index)
    return [cut] if cut else None


def _apply(sentence: str, tokens: Tokens, cut: Cut, doubts: list[Assertion]) -> tuple[str, list[Assertion]]:
    """Makes one cut, and moves the doubts that outlive it. The text before the cut keeps its offsets."""
    before, first = tokens.at(cut.first - 1), tokens[cut.first]
    opens = before.tag is Tag.MARK or bool(sentence[before.end : first.start].strip())
    # A cut takes the space before it along, or the space after it where it opens the sentence or a bracket.
    start = first.start if opens else before.end
    end = (tokens.at(cut.stop).start or len(sentence)) if opens and not cut.words else tokens[cut.stop - 1].end
    words = " " + cut.words if cut.words[:1].isalpha() and not opens else cut.words
    rest = words + sentence[end:]
    if opens and first.text[0].isupper():
        rest = rest[:1].title()[:1] + rest[1:]
    growth = len(words) - (end - start)
    kept = (doubt for doubt in doubts if not start <= doubt.start < end)
    return sentence[:start] + rest, [doubt if doubt.start < start else shifted(doubt, growth) for doubt in kept]


def _fix_articles(mended: str, original: str) -> str:
    def fixed(match: re.Match[str]) -> str:
        return match[0] if match[0] + match[2] in original else match[1] + indefinite_article(match[2])[1:] + " "

    return re.sub(r"\b([Aa])n? (?=(\w+))", fixed, mended)


def _is_whole(mended: str, parsed: Parse, original: Parse) -> bool:
    """Whether what is left is balanced, and is more than a bare noun or an empty frame."""
    balanced = mended.count("(") == mended.count(")") and mended.count("**") % 2 == 0 and mended.count('"') % 2 == 0
    words = sum(token.tag is not Tag.MARK for token in parsed.tokens)
    return balanced and bool(parsed.items) and (words >= 3 or len(original.tokens) <= 4)


def mend(sentence: str, doubted: Sequence[Assertion]) -> str | None:
    """The sentence without the doubted claims, or None if no edit is safe. Offsets are those of the sentence."""
    if not doubted:
        return sentence
    # Objects go first, since they take their colours and counts with them.
    doubts = sorted(doubted, key=lambda doubt: (doubt.kind != "object", -doubt.start))
    mended = sentence
    parsed = original = parse(sentence)
    while doubts:
        # One that cannot go alone may yet go with another.
        cuts = next(filter(None, (_cuts_for(parsed, doubt) for doubt in doubts)), None)
        if not cuts:
            return None
        before = len(doubts)
        for cut in sorted(cuts, reverse=True):
            mended, doubts = _apply(mended, parsed.tokens, cut, doubts)
        if len(doubts) == before:
            return None
        parsed = parse(mended)
    mended = mended if _STRANDED.search(sentence) else _STRANDED.sub("", mended)
    return _fix_articles(mended, sentence) if _is_whole(mended, parsed, original) else None
