"""What a question takes for granted."""

import re
from collections.abc import Iterator

from veridical.grounding.language.assertions import Assertion, find_assertions, object_assertion, shifted
from veridical.grounding.language.forms import asks_for_the_whole, request_form
from veridical.grounding.language.lexicon import THINGS
from veridical.grounding.language.phrases import Item, Parse, parse
from veridical.grounding.language.prose import is_foreign, prose_sentences
from veridical.grounding.language.stance import Stance, stances
from veridical.grounding.language.tokens import Tag

_LONGEST_OPTIONS = 2000  # characters
_IS_PRESENT = re.compile(r"(visible|present|there)\b|in th\w+ (image|photo|picture|scene)( \W|$)")
_WHETHER_THERE_IS = re.compile(
    r"\s*(?:(?:is|are) there|(?:do|can) you see) (?:an?|any) (?P<thing>[a-z -]{1,100}?)"
    r"(?: (?:visible )?in th\w+ (?:image|photo|picture|scene))?\s*\?",
    re.IGNORECASE,
)
# Suppositions, alternatives, options, prohibitions, and questions about what the asker could or should do.
_PRESUMES_NOTHING = re.compile(
    r"\b(?:if|whether|(?:do not|don't|never|without) \w+)\b"
    r"|\b(?:can|could|should|may|will|would|do) (?:i|we|my|our|this|it)\b"
    r"|^\W*(?:[a-e]|\d)[.)]\s",
    re.IGNORECASE,
)
_OPTIONS = re.compile(r"(?:^|\s)\(?[Aa1][.)]\s.*\s\(?[Bb2][.)]\s", re.DOTALL)
_SETS_A_FORM = re.compile(r"\b(?:answer|reply|respond|say|output|return|write)\b", re.IGNORECASE)
_ALLOWS_YES = re.compile(r"\byes\b|\b(?:one|single) word|\b(?:brief|short|concise)", re.IGNORECASE)


def _has_options(question: str) -> bool:
    return bool(_OPTIONS.search(question[-_LONGEST_OPTIONS:]))


def _asks_whether_present(parsed: Parse, item: Item) -> bool:
    """As in "Is the dog visible?" and "Can you see the dog?"."""
    tokens = parsed.tokens
    following = " ".join(token.word for token in tokens[item.stop : item.stop + 4])
    looks_for = tokens.at(item.first - 1).word in ("see", "spot", "find")
    return tokens[0].tag in (Tag.BE, Tag.AUXILIARY) and (looks_for or bool(_IS_PRESENT.match(following)))


def _is_granted(parsed: Parse, item: Item) -> bool:
    """Whether the item is presumed though it has no "the"."""
    tokens = parsed.tokens
    governor = tokens.at(item.siblings[0].first - 1)
    # "Why is she holding an umbrella?" takes the umbrella for granted, and "Is she holding one?" does not.
    if tokens[0].word in ("why", "where", "what") and governor.tag is Tag.ING:
        return True
    # "Who is the man with a hat?"
    holder = parsed.item_at.get(item.first - 2)
    if holder and governor.word in ("with", "in") and tokens[0].tag not in (Tag.BE, Tag.AUXILIARY):
        return holder.phrases[-1].definite and bool(holder.phrases[-1].category)
    # "What kind of dog is this?"
    asks_kind = governor.word in ("what", "which") and item.phrases[0].thing in ("kind", "type", "breed", "species")
    return asks_kind and tokens.at(item.stop + 1).word in ("this", "that", "these", "those", "it")


def _lies_outside(parsed: Parse, item: Item) -> bool:
    """As in "safe for the kids", "my car", "the dog or the cup" and "Is this safe?"."""
    tokens = parsed.tokens
    before, opener = tokens.at(item.siblings[0].first - 1), tokens[item.first].word
    is_alternative = "or" in (tokens.at(item.stop).word, tokens.at(item.siblings[-1].first - 1).word)
    is_pronoun = item.first == 1 and before.tag is Tag.BE and opener in ("this", "that", "these", "those")
    names_it = tokens.at(item.stop).tag in (Tag.MARK, Tag.PREPOSITION) or tokens.at(2).tag is Tag.DETERMINER
    return before.word == "for" or opener in ("my", "our", "your") or is_alternative or (is_pronoun and names_it)


def _presumed_in(parsed: Parse) -> Iterator[Assertion]:
    stance = stances(parsed)
    for item in parsed.items:
        if _asks_whether_present(parsed, item) or _lies_outside(parsed, item):
            continue
        granted = _is_granted(parsed, item)
        for phrase in item.phrases:
            # "The number of dogs" may be none.
            granted |= phrase.definite and phrase.thing not in ("number", "count", "total")
            visible = phrase.category and phrase.thing not in THINGS["never_presumed"]
            if granted and visible and stance[phrase] is not Stance.DENIED:
                yield object_assertion(parsed, phrase)


def presumed(question: str) -> list[Assertion]:
    """The objects that a question or a request takes to be in the photo."""
    if request_form(question) in ("reading", "creative") or asks_for_the_whole(question) or _has_options(question):
        return []
    return [
        shifted(assertion, start)
        for start, sentence in prose_sentences(question)
        if not is_foreign(sentence) and not _PRESUMES_NOTHING.search(sentence)
        for assertion in _presumed_in(parse(sentence))
    ]


def asked_about(question: str) -> Assertion | None:
    """The thing in "Is there a dog?", if that is all that the question asks."""
    if not (match := _WHETHER_THERE_IS.match(question)) or "?" in question[match.end() :]:
        return None
    rest = question[match.end() :]
    if _has_options(rest) or (_SETS_A_FORM.search(rest) and not _ALLOWS_YES.search(rest)):
        return None  # a letter, a digit or another language is wanted
    statement = f"There is a {match['thing']}"
    found = find_assertions(statement + ".")
    whole = len(found) == 1 and (found[0].start, found[0].end) == (len("There is a "), len(statement))
    return found[0] if whole and found[0].kind == "object" else None
