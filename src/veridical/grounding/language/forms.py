"""What kind of answer a prompt asks for."""

import re
from collections.abc import Sequence
from typing import Literal

Form = Literal["description", "short", "question", "reading", "creative", "structured"]

_PHOTO = r"(?:this|the|that|my|these) (?:image|photo|photograph|picture|pic|scene|shot)s?"
_COMMAND = r"(?:^|[.?!:,] |please |you |and )"
_MAKE = (
    "(?:write|compose|create|make(?: up)?|tell|give|generate|draft|invent|suggest|craft|come up with|return|output"
    r"|provide|produce|into|want|need) (?:me |us )?(?:[\w-]+,? ){0,3}?(?<!the )(?<!this )(?<!that )"
)
_FICTION = (
    "story|stories|tale|poem|poetry|song|lyrics|rap|joke|pun|riddle|meme|advert|advertisement|ad|slogan|tagline"
    "|dialogue|monologue|screenplay|tweet|(?:blog|media|instagram|facebook) post|a letter|recipe|essay|sales pitch"
)
# The first form that matches wins.
_CUES: dict[Form, list[str]] = {
    "structured": [
        "json|yaml|csv|tsv|xml|html|markdown|latex|sql|python (?:code|list|dict|script|function|program)|in python",
        r"javascript|regex|regular expression|(?:bash|shell) (?:command|script)",
        "svg|bullet.?points?|bullets|bulleted|comma.separated|key.value",
        f"{_COMMAND}(?:list|enumerate|tabulate)",
        r"(?:as|in) an? (?:\w+ )?(?:list|array|dictionary)|(?:table|list|tabular) form(?:at)?",
        r"(?:as|in) a table(?! ?\?)",
        f"{_MAKE}(?<!a dining )(?:table|list|code|program|function|script|tags|keywords|hashtags)",
    ],
    "creative": [
        f"{_MAKE}(?:{_FICTION})s?",
        r"imagine|pretend|role.?play|roast (?:me|this)|haiku|limerick|sonnet|as a (?:story|poem)",
        r"(?:funny|witty|humorous|catchy|poetic|instagram) (?:\w+ )?(?:caption|description|title)s?",
        "^(?:an? )?(?:short )?(?:story|poem|joke)",
    ],
    "reading": [
        "transcribe|transcription|ocr|translate|translation|written|spelled|handwriting|(?<!alt.)(?<!alternative.)text",
        "(?:chart|graph|diagram|screenshot|document|receipt|invoice|spreadsheet|infographic|headline|subtitle)s?",
        "axis|equation|formula|webpage|website|error message|what (?:words?|letters?)",
        f"{_COMMAND}read",
        "(?:does|do) [^.?!]{0,50} (?:say|read)",
        "(?:the|this) (?:title|total|legend|author|date|price|page)(?! number of)|this slide",
    ],
    "short": [
        "alt(?:ernative)?.?text|brief|briefly|concise|concisely|succinct|succinctly|one.liner?|tl;?dr|keep it short",
        "(?<!detailed )(?<!long )caption|(?:short|quick) (?:description|answer|summary|sentence|phrase)",
        "(?:one|single|in a|1|two|2)[ -](?:short )?(?:sentence|line(?! of)|word|phrase)s?(?<!in a line)",
        r"(?:[1-4]?\d|few|three|four|five|six|ten|twelve|fifteen|twenty|thirty)[ -]words?|[12]?\d\d characters",
    ],
    "description": [
        f"(?:describe|explain|analy[sz]e|summari[sz]e|about|detail) (?:in detail )?(?:{_PHOTO}|everything|what)",
        r"(?:describe|explain|about) (?:this|it)(?=\W*$| in | for | to )|describe(?: in detail)?(?=\W*$)",
        f"description(?! of (?!{_PHOTO}|what))|(?:detailed|long) caption|describe the contents?",
        f"what(?:'s| is) (?:happening|going on|shown|depicted|in {_PHOTO})|what does {_PHOTO} (?:show|depict)",
        rf"what (?:do|can) you see(?=\W*$| here| in {_PHOTO})",
    ],
}
_PATTERNS = {form: re.compile(rf"(?:\b|(?=\W))(?:{'|'.join(cues)})\b") for form, cues in _CUES.items()}


_RULED_OUT = re.compile(r"\b(?:no|not|don't|never|without|avoid)\b(?: [\w-]+){1,4}")
_THE_WHOLE = re.compile(rf"\b(?:(?:describe|caption|description of) {_PHOTO}|alt(?:ernative)?.?text)\b")


def asks_for_the_whole(prompt: str) -> bool:
    """Whether the prompt asks outright for the photo to be described."""
    return bool(_THE_WHOLE.search(prompt.lower()))


def request_form(prompt: str) -> Form:
    """The kind of answer that the prompt asks for. An empty prompt asks for a description."""
    words = " ".join(prompt.lower().replace("\u2019", "'").split())
    wanted = _RULED_OUT.sub("", words)
    matches = (form for form, pattern in _PATTERNS.items() if pattern.search(wanted))
    # In "Describe this image, including any text", reading is a side matter.
    chosen = (form for form in matches if form != "reading" or not asks_for_the_whole(words))
    return next(chosen, "question" if words else "description")


def is_question(prompt: str) -> bool:
    """Whether a short answer is wanted, and no description, story, list or transcript."""
    form = request_form(prompt)
    if form == "description" and re.match(r"\s*(is|are|was|were|does|did|has|have)\b", prompt, re.IGNORECASE):
        return True
    return form == "question" or ("?" in prompt and form in ("short", "reading") and not asks_for_the_whole(prompt))


def conversation_form(earlier: Sequence[str], prompt: str) -> Form:
    """A story, or a demand for JSON, goes on through later questions."""
    form = request_form(prompt)
    lasting = (found for found in map(request_form, reversed(earlier)) if found in ("creative", "structured"))
    return form if form in ("creative", "structured") else next(lasting, form)
