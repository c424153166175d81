"""What a user's prompt asks for, and what it takes for granted."""

import re
from typing import Literal

from veridical.grounding.language.assertions import Assertion, object_assertion, shifted
from veridical.grounding.language.phrases import Item, Parse, parse
from veridical.grounding.language.prose import is_foreign, only_prose
from veridical.grounding.language.sentences import split_sentences
from veridical.grounding.language.stance import Stance, stances
from veridical.grounding.language.tokens import Tag

Form = Literal["description", "short", "question", "reading", "creative", "structured"]

_PHOTO = r"(?:this|the|that|my|these)\s(?:image|photo|photograph|picture|pic|scene|shot)s?"
_WRITE = r"(?:write|compose|create|make|tell|give|generate|draft|invent|suggest|craft|come\sup\swith|turn)"
# The first that matches wins.
_FORMS: dict[Form, str] = {
    "structured": r"""\b(?:json|yaml|csv|tsv|xml|html|markdown|latex|sql|python|javascript|svg|bullets?|bulleted|comma.separated|key.value)\b
        |(?:^|[.?!]\s|please\s|you\s|and\s)(?:list|enumerate|tabulate)\b|\b(?:as|into)\san?\s(?:\w+\s)?(?:table|list|array|dictionary)\b(?!\s(?:lamp|cloth))
        |\bin\s(?:a\s)?(?:table|list)(?:\sform|\W*$)|\b(?:write|make|create|give|generate|return|output|provide)\s(?:me\s)?(?:an?|the|some)?\s?(?:\w+\s)?(?:table|list|code|function|script|tags|keywords)\b""",
    "creative": rf"""\b{_WRITE}\b[^.?!]{{0,50}}\b(?:story|tale|poem|poetry|haiku|limerick|sonnet|song|lyrics|rap|joke|pun|riddle|meme|advert|advertisement|ad
        |slogan|tagline|dialogue|monologue|screenplay|tweet|post|letter|recipe|essay|pitch|verse)s?\b|\b(?:imagine|pretend|role.?play|roast|haiku|limerick|sonnet)\b
        |\b(?:funny|witty|humorous|catchy|poetic|instagram)\s(?:\w+\s)?(?:caption|description|title)|^\W*(?:an?\s)?(?:short\s)?(?:story|poem|joke)\b|\bas\sa\s(?:story|poem)""",
    "reading": r"""\b(?:transcribe|transcription|ocr|translate|translation|written|spelled|chart|graph|diagram|screenshot|document|receipt|invoice|spreadsheet|infographic
        |axis|headline|subtitle|paragraph\ssay|equation|formula|handwriting|webpage|website|error\smessage)s?\b|(?<!alt.)(?<!alternative.)\btext\b
        |(?:^|[.?!]\s|please\s|you\s)read\b|\b(?:does|do)\b[^.?!]{0,50}\b(?:say|read)\b|\b(?:the|this)\s(?:title|total|legend|author|date|price|slide|page)\b(?!\snumber\sof)|\bwhat\s(?:words?|letters?)\b""",
    "short": r"""\balt(?:ernative)?.?text\b|\b(?:brief|briefly|concise|concisely|succinct|succinctly|one.liner?|tl;?dr)\b|\bcaption\b(?<!detailed\scaption)(?<!long\scaption)
        |\b(?:short|quick)\s(?:description|answer|summary|sentence|phrase)|\bkeep\sit\sshort|\b(?:one|a\ssingle|single|in\sa|1|two|2)[\s-](?:short\s)?(?:sentence|line|word|phrase)s?\b
        |\b(?:[1-4]?\d|few|three|four|five|six|ten|twelve|fifteen|twenty|thirty)[\s-]words?\b|\b(?:\d\d|[12]\d\d)\scharacters\b""",
    "description": rf"""\b(?:describe|explain|analy[sz]e|summari[sz]e|about|detail)\s(?:in\sdetail\s)?(?:{_PHOTO}|what\syou\s(?:can\s)?see|everything|(?:this|it)(?=\W*$|\sin\b|\sfor\b|\sto\b))
        |\bdescribe(?:\sin\sdetail)?\W*$|\bdescription(?!\sof\s(?!{_PHOTO}))|\b(?:detailed|long)\scaption|\bdescribe\s(?:what|the\scontents?)\b
        |\bwhat(?:'s|\sis)\s(?:happening|going\son|shown|depicted|in\s{_PHOTO})|\bwhat\s(?:do|can)\syou\ssee(?=\W*$|\shere|\sin\s{_PHOTO})|\bwhat\sdoes\s{_PHOTO}\s(?:show|depict)|^\W*$""",
}
_PATTERNS = {form: re.compile(pattern, re.VERBOSE | re.IGNORECASE) for form, pattern in _FORMS.items()}
_ASKS_FOR_DETAILS = re.compile(r"\b(?:what|where|why|who|which|how)\b", re.IGNORECASE)
# On a page or a chart these are words and marks, and no witness should look for them as things.
_ON_THE_PAGE = {
    "label",
    "bar",
    "column",
    "slide",
    "page",
    "document",
    "receipt",
    "invoice",
    "form",
    "menu",
    "cell",
    "field",
    "button",
    "figure",
    "plot",
    "map",
    "frame",
    "camera",
    "logo",
}


def request_form(prompt: str) -> Form:
    """The kind of answer that the prompt asks for."""
    spaced = " ".join(prompt.replace("\u2019", "'").split())
    return next((form for form, pattern in _PATTERNS.items() if pattern.search(spaced)), "question")


def _asks_whether_present(parsed: Parse, item: Item) -> bool:
    """As in "Is the dog visible?" and "Can you see the dog?"."""
    tokens = parsed.tokens
    if tokens[0].tag not in (Tag.BE, Tag.AUXILIARY):
        return False
    following = " ".join(token.word for token in tokens[item.stop : item.stop + 3])
    return tokens.at(item.first - 1).word in ("see", "spot", "find") or bool(
        re.match(r"visible|present|there|in th\w+ (image|photo|picture)", following)
    )


def _presumed_in(sentence: str) -> list[Assertion]:
    parsed = parse(sentence)
    tokens, stance = parsed.tokens, stances(parsed)
    found = []
    for item in parsed.items:
        if _asks_whether_present(parsed, item):
            continue
        governor = tokens.at(item.siblings[0].first - 1)
        # "Why is she holding an umbrella?" takes the umbrella for granted, and "Is she holding one?" does not.
        granted = tokens[0].word in ("why", "where", "who", "what", "how") and governor.tag is Tag.ING
        # "The man with a hat", "the colour of a dog"
        holder = parsed.item_at.get(item.first - 2)
        granted |= bool(
            holder
            and holder.phrases[-1].definite
            and holder.phrases[-1].category
            and governor.word in ("with", "in")
            and _ASKS_FOR_DETAILS.match(sentence)
        )
        for index, phrase in enumerate(item.phrases):
            definite = any(earlier.definite for earlier in item.phrases[: index + 1]) and item.phrases[0].thing not in (
                "number",
                "count",
                "total",
            )
            if (
                phrase.category
                and phrase.thing not in _ON_THE_PAGE
                and (definite or granted)
                and stance[phrase] is not Stance.DENIED
            ):
                found.append(object_assertion(parsed, phrase))
    return found


def presumed(question: str) -> list[Assertion]:
    """The objects that a question or a request takes to be in the photo."""
    if request_form(question) in ("reading", "creative"):
        return []
    prose = only_prose(question)
    sentences = ((start, prose[start:end]) for start, end in split_sentences(prose))
    return [
        shifted(assertion, start)
        for start, sentence in sentences
        if not is_foreign(sentence) and not re.search(r"\b(?:if|whether)\b", sentence, re.IGNORECASE)
        for assertion in _presumed_in(sentence)
    ]
