"""Takes one member out of a list, and repairs its commas, its "and" and its verb."""

from veridical.grounding.language.cuts import Cut, closing_mark, main_verb, points_back
from veridical.grounding.language.inflection import is_mass
from veridical.grounding.language.lexicon import GRAMMAR, readings
from veridical.grounding.language.phrases import Item, Parse
from veridical.grounding.language.tokens import FINITE, JOINERS, Tag, Tokens

_SINGULAR_VERBS = {"are": "is", "were": "was", "have": "has"}
_PLURAL_VERBS = {one: many for many, one in _SINGULAR_VERBS.items()}


def drop_member(tokens: Tokens, members: list[tuple[int, int]], position: int) -> list[Cut]:
    """Cuts one of the members, which are ranges of tokens."""
    first, stop = members[position]
    kept = members[:position] + members[position + 1 :]
    joiners = [token.word for token in tokens[members[-2][1] : members[-1][0]] if token.tag in JOINERS]
    cuts = [Cut(first, members[1][0]) if position == 0 else Cut(members[position - 1][1], stop)]
    if len(kept) > 1 and joiners[-1] != ",":
        comma = "," if len(kept) > 2 and joiners[0] == "," else ""
        gap = members[-2][1] if position == len(members) - 2 else kept[-2][1]
        cuts.append(Cut(gap, kept[-1][0], f"{comma} {joiners[-1]}"))
    return cuts


def _agreement(tokens: Tokens, kept: list[Item], members: list[Item]) -> list[Cut] | None:
    """The changes that keep the verb in agreement with what is left, or None if there are none that do."""
    before, verb, plural = members[0].first - 1, main_verb(tokens), kept[0].phrases[0].plural
    be = tokens.skip(before, -1, Tag.ADVERB)
    if tokens.at(be).tag is Tag.BE and tokens.at(be - 1).tag is Tag.THERE:
        agreeing = (_PLURAL_VERBS if plural else _SINGULAR_VERBS).get(tokens[be].word)
        changed = kept[0] is not members[0] or len(kept) == 1
        return [Cut(be, be + 1, agreeing)] if agreeing and changed and not kept[0].phrases[1:] else []
    if verb is None or verb < members[-1].stop or tokens.at(before).tag in (Tag.PREPOSITION, Tag.ING):
        return []
    if len(kept) > 1 or plural or tokens[verb].word in ("can", "may", "could"):
        return []
    agreeing = _SINGULAR_VERBS.get(tokens[verb].word)
    return [Cut(verb, verb + 1, agreeing)] if agreeing and main_verb(tokens, verb + 1) is None else None


def _has_own_detail(tokens: Tokens, item: Item) -> bool:
    """Whether what follows a list's last item is about that item, and not about the whole list."""
    after = tokens.at(item.stop + (tokens.at(item.stop).tag is Tag.COMMA))
    if after.tag is Tag.RELATIVE:
        return True
    if after is not tokens.at(item.stop):
        return False
    if after.tag in (Tag.ING, Tag.ED):
        return item.siblings[0].first > 0 and readings(after.word).verb not in GRAMMAR["placing_verbs"]
    return after.word in ("with", "for", "else", "full of") or after.tag in (Tag.QUOTE, Tag.TO, Tag.ADJECTIVE)


def _can_lose(tokens: Tokens, item: Item) -> bool:
    members = item.siblings
    lead = members[0].phrases
    if len(members) == 2 and any(token.word in GRAMMAR["several"] for token in tokens[max(0, members[0].first - 1) :]):
        return False
    if item is members[0] and points_back(tokens[members[1].first : members[1].stop]):
        return False  # "a dog and its owner"
    if len(lead) > 1 and lead[0].definite and not lead[0].category and (item is members[0] or len(members) == 2):
        return False  # "the contrast of the sea and the sand"
    if lead[0].thing in ("combination", "mix", "mixture", "blend") and len(members) == 2:
        return False
    if len(members) == 2 and not any(
        phrase.category for member in members if member is not item for phrase in member.phrases
    ):
        return False  # "the woman's speed and skill"
    closed = any(token.tag is Tag.CONJUNCTION for token in tokens[members[-2].stop : members[-1].first])
    return closed or item is not members[-1]


def cut_list_item(parse: Parse, item: Item) -> list[Cut] | None:
    tokens, members = parse.tokens, item.siblings
    if not _can_lose(tokens, item):
        return None
    kept = [member for member in members if member is not item]
    # A later member keeps its "possibly".
    starts = [members[0].first, *(tokens.skip(member.first - 1, -1, Tag.ADVERB) + 1 for member in members[1:])]
    ranges = [(start, member.stop) for start, member in zip(starts, members, strict=True)]
    if item is members[-1] and _has_own_detail(tokens, item):
        if main_verb(tokens, item.stop) is not None and not any(token.tag in FINITE for token in tokens[: item.first]):
            return None
        ranges[-1] = (starts[-1], closing_mark(tokens))
    cuts = drop_member(tokens, ranges, members.index(item))
    opener, heir = tokens[item.first], kept[0].phrases[0]
    if item is members[0] and tokens[heir.first].tag not in (Tag.DETERMINER, Tag.NUMBER):
        either = tokens[heir.first - 1].word == "or"  # "a table or countertop", unlike "a table and carpet"
        countable = not heir.plural and (either or heir.category != "stuff") and not is_mass(heir.thing)
        if len(item.phrases) > 1 and not item.phrases[0].category and not countable:
            cuts[0] = Cut(item.phrases[-1].first, cuts[0].stop)  # "a row of cups and bowls" keeps its row
        elif opener.word in GRAMMAR["definite"] or (countable and opener.word in ("a", "an")):
            cuts[0] = Cut(item.first + 1, cuts[0].stop)  # "a knife and fork" share their article
    agreement = _agreement(tokens, kept, members)
    return None if agreement is None else cuts + agreement
