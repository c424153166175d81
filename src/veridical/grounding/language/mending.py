"""Takes doubted claims out of a sentence, and leaves it grammatical."""

import os
import re
from collections.abc import Sequence

from veridical.grounding.language.assertions import Assertion, shifted
from veridical.grounding.language.attributes import is_color
from veridical.grounding.language.cuts import Cut, cut_prepositional, cut_with_phrase, main_verb
from veridical.grounding.language.inflection import indefinite_article, is_mass
from veridical.grounding.language.lexicon import GRAMMAR
from veridical.grounding.language.phrases import Item, Parse, parse
from veridical.grounding.language.tokens import FINITE, Tag, Tokens

_SINGULAR_VERBS = {"are": "is", "were": "was", "have": "has"}
_PLURAL_VERBS = {one: many for many, one in _SINGULAR_VERBS.items()}
_NEEDS_SEVERAL = {
    "both",
    "between",
    "together",
    "each other",
    "one another",
    "their",
    "they",
    "them",
    "each",
    "all",
    "respectively",
    "side by side",
    "either",
    ":",
}
_JOINERS = (Tag.COMMA, Tag.CONJUNCTION)


def _drop_from_list(tokens: Tokens, members: list[tuple[int, int]], position: int) -> list[Cut]:
    """Cuts one of the members, given as token ranges, and moves the commas and the "and" to suit."""
    first, stop = members[position]
    kept = members[:position] + members[position + 1 :]
    joiners = [token.word for token in tokens[members[-2][1] : members[-1][0]] if token.tag in _JOINERS]
    cuts = [Cut(first, members[1][0]) if position == 0 else Cut(members[position - 1][1], stop)]
    if len(kept) > 1 and joiners and joiners[-1] != ",":
        comma = "," if len(kept) > 2 and joiners[0] == "," else ""
        gap_first = members[-2][1] if position == len(members) - 2 else kept[-2][1]
        cuts.append(Cut(gap_first, kept[-1][0], f"{comma} {joiners[-1]}"))
    return cuts


def _cut_color(parsed: Parse, index: int) -> list[Cut] | None:
    tokens = parsed.tokens
    first = index
    while tokens.at(first - 1).word in GRAMMAR["shades"] or tokens.at(first - 1).tag is Tag.ADVERB:
        first -= 1
    stop = index + 1 + (tokens.at(index + 1).word == "colored")
    # The adjectives that it is listed with.
    members = [(first, stop)]
    while (
        tokens.at(members[0][0] - 1).tag in _JOINERS
        and tokens.at(last := tokens.skip(members[0][0] - 1, -1, *_JOINERS)).tag is Tag.ADJECTIVE
    ):
        members.insert(0, (tokens.skip(last, -1, Tag.ADJECTIVE) + 1, last + 1))
    position, item = len(members) - 1, parsed.item_at.get(index)
    while (
        tokens.at(members[-1][1]).tag in _JOINERS
        and tokens.at(start := tokens.skip(members[-1][1], 1, *_JOINERS)).tag is Tag.ADJECTIVE
        and parsed.item_at.get(start) is item
    ):
        members.append((start, tokens.skip(start, 1, Tag.ADJECTIVE)))
    if len(members) > 1:
        return _drop_from_list(tokens, members, position)
    return [Cut(first, stop)] if item else None


def _cut_count(tokens: Tokens, index: int) -> list[Cut] | None:
    before = tokens.at(index - 1)
    if before.word in ("or", "to", "all", "of") or any(token.word == ":" for token in tokens[index:]):
        return None
    first = index - (
        before.word in GRAMMAR["approximations"] - {"around", "over"} or before.word in ("only", "just", "exactly")
    )
    return [Cut(first, index + 1, "a" if tokens[index].word in ("one", "1") else "")]


def _agreeing(parsed: Parse, kept: list[Item], members: list[Item]) -> list[Cut] | None:
    """The changes that keep the verb in agreement with what is left of a list."""
    tokens = parsed.tokens
    before, verb = members[0].first - 1, main_verb(tokens)
    lead = kept[0].phrases[0]
    if tokens.at(before).tag is Tag.BE and tokens.at(before - 1).tag is Tag.THERE and kept[0] is not members[0]:
        agreeing = (_PLURAL_VERBS if lead.plural else _SINGULAR_VERBS).get(tokens[before].word)
        return [Cut(before, before + 1, agreeing)] if agreeing else []
    is_subject = (
        verb is not None and verb >= members[-1].stop and tokens.at(before).tag not in (Tag.PREPOSITION, Tag.ING)
    )
    if verb is None or not is_subject or len(kept) > 1 or lead.plural or tokens[verb].word in ("can", "may", "could"):
        return []
    agreeing = _SINGULAR_VERBS.get(tokens[verb].word)
    only_verb = main_verb(tokens, verb + 1) is None
    return [Cut(verb, verb + 1, agreeing)] if agreeing and only_verb else None


def _cut_list_item(parsed: Parse, item: Item) -> list[Cut] | None:
    tokens, members = parsed.tokens, item.siblings
    position, kept = members.index(item), [member for member in members if member is not item]
    if len(kept) == 1 and any(token.word in _NEEDS_SEVERAL for token in tokens[max(0, members[0].first - 1) :]):
        return None
    if not any(
        token.tag is Tag.CONJUNCTION for token in tokens[members[-2].stop : members[-1].first]
    ) and position == len(kept):
        return None  # the list goes on in a form that was not understood
    ranges = [(member.first, member.stop) for member in members]
    after = tokens.at(item.stop)
    if position == len(kept) and after.tag not in (Tag.MARK, Tag.COMMA, *FINITE):
        # What follows the last item is either the whole list's place, or its own detail.
        own = (
            after.word == "with"
            or after.tag in (Tag.RELATIVE, Tag.QUOTE, Tag.TO)
            or after.word == "for"
            or (after.tag in (Tag.ING, Tag.ED) and members[0].first > 0)
        )
        if own:
            if main_verb(tokens, item.stop) is not None and after.tag is not Tag.RELATIVE:
                return None
            ranges[-1] = (item.first, tokens.skip(len(tokens) - 1, -1, Tag.MARK) + 1)
    elif position == len(kept) and after.tag is Tag.COMMA and tokens.at(item.stop + 1).tag is Tag.RELATIVE:
        ranges[-1] = (item.first, tokens.skip(len(tokens) - 1, -1, Tag.MARK) + 1)
    cuts = _drop_from_list(tokens, ranges, position)
    opener, heir = tokens[item.first], kept[0].phrases[0]
    if position == 0 and opener.tag is Tag.DETERMINER and tokens[heir.first].tag not in (Tag.DETERMINER, Tag.NUMBER):
        # "a knife and fork" share their article.
        countable = not heir.plural and heir.category in ("thing", "part", "place") and not is_mass(heir.thing)
        if opener.word in GRAMMAR["definite"] or (countable and opener.word in ("a", "an")):
            cuts[0] = Cut(item.first + 1, cuts[0].stop)
    agreement = _agreeing(parsed, kept, members)
    return None if agreement is None else cuts + agreement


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
        cut = cut_prepositional(parsed, index, item.siblings[-1].stop)
        return [cut] if cut else None
    for holder, held in zip(item.phrases, item.phrases[1:], strict=False):
        if (
            held.first <= index < held.stop
            and holder.category == "thing"
            and tokens[holder.stop].word == "of"
            and not holder.definite
        ):
            if (
                tokens.at(item.stop).tag in (Tag.MARK, *FINITE)
                or tokens[item.stop].word in GRAMMAR["places_prepositions"]
            ):
                return [Cut(holder.stop, item.stop)]  # "a bowl of soup" is still a bowl
    if len(item.siblings) > 1:
        return _cut_list_item(parsed, item)
    cut = cut_with_phrase(parsed, item)
    return [cut] if cut else None


def _apply(sentence: str, tokens: Tokens, cut: Cut, doubts: list[Assertion]) -> tuple[str, list[Assertion]]:
    """Makes one cut, and moves the doubts that outlive it. The text before the cut keeps its offsets."""
    opens = (
        cut.first == 0
        or sentence[tokens[cut.first - 1].end : tokens[cut.first].start].strip()
        or tokens[cut.first - 1].word == "("
    )
    if opens and not cut.words:
        start, end, words = tokens[cut.first].start, tokens.at(cut.stop).start or len(sentence), ""
    else:
        start, end = tokens[cut.first].start if opens else tokens[cut.first - 1].end, tokens[cut.stop - 1].end
        words = cut.words if opens or not cut.words[:1].isalpha() else " " + cut.words
    growth = len(words) - (end - start)
    kept = [
        doubt if doubt.start < start else shifted(doubt, growth) for doubt in doubts if not start <= doubt.start < end
    ]
    return sentence[:start] + words + sentence[end:], kept


def _polish(mended: str, original: str) -> str:
    def fix_article(match: re.Match[str]) -> str:
        if match[0] + match[2] in original:
            return match[0]
        return match[1][0] + indefinite_article(match[2])[1:] + " "

    mended = re.sub(r"\b([Aa]n?) (?=(\w+))", fix_article, mended)
    first = len(os.path.commonprefix([mended, original]))
    opens = original[first : first + 1].isupper() and not re.search(r"[^\W\d]\W?$|[^\W\d],? $", mended[:first])
    return mended[:first] + mended[first : first + 1].upper() + mended[first + 1 :] if opens else mended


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
    return _polish(mended, sentence) if _is_whole(mended, parsed, original) else None
