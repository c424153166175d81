"""Answers for a terminal. Model text and file names are data, never escape codes or Rich markup."""

import re
from textwrap import shorten

from rich.text import Text

from veridical.records import DOUBTED, Answer, Removal
from veridical.report.marks import claim_pieces

_SHOWN = 70  # characters of a removed text
_STYLES = {"supported": "green", "doubted": "bold underline red", "unchecked": "yellow", None: ""}
# C0 and C1 controls but for tab and newline, the codes that reorder text, and surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with control characters spelt out, as in `\\x1b`. Safe on each piece of a stream."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def marked(answer: Answer) -> Text:
    """The answer's text: supported claims green, doubted ones red and underlined, unchecked ones yellow."""
    return Text.assemble(*((printable(piece.text), _STYLES[piece.status]) for piece in claim_pieces(answer)))


def doubts(answer: Answer) -> Text:
    """The answer's risk, then a line for each doubted claim and each removal."""
    checked = sum(claim.risk is not None for claim in answer.claims)
    summary = "There is no claim to check."
    if answer.risk is not None:
        summary = f"Risk of any false claim: {answer.risk:.0%}. Claims checked: {checked} of {len(answer.claims)}."
    elif answer.claims:
        summary = "Nothing was checked: no witness can judge names, quotes, other languages, charts or documents."
    lines = [Text(summary, "bold")]
    doubted = {(claim.text, claim.kind): claim.risk or 0 for claim in answer.claims if claim.supported is False}
    for (text, kind), risk in sorted(doubted.items(), key=lambda item: -item[1]):
        lines.append(Text.assemble("doubted: ", (printable(text), "red"), f" ({kind}, {risk:.0%})"))
    for removal in answer.removed:
        reason = removal.because if removal.risk is None else f"{removal.because}, {removal.risk:.0%}"
        lines.append(Text(printable(f"removed: {_excerpt(removal)} ({reason})"), "dim"))
    if any(removal.risk is not None and removal.risk < DOUBTED for removal in answer.removed):
        lines.append(
            Text("Unsure things go too, not only doubted ones; a lower grounded.strictness keeps more.", "dim")
        )
    return Text("\n").join(lines)


def _excerpt(removal: Removal) -> str:
    """Its beginning, or as much as fits before the word that it went for."""
    text = " ".join(removal.text.split())
    end = text.find(removal.because) + len(removal.because)
    if removal.risk is not None and removal.because in text and end > _SHOWN - len("..."):
        text = "..." + text[text.find(" ", max(0, end - _SHOWN // 2 - len(removal.because))) + 1 :]
    return shorten(text, _SHOWN, placeholder="...")


def reasoning_lines(answer: Answer) -> list[str]:
    """What an adapter worked out, field by field."""
    lines = []
    for name, value in (answer.reasoning or {}).items():
        items = value if isinstance(value, list) else [value]
        lines.append(f"{name.replace('_', ' ').capitalize()}:")
        lines += [f"  {' '.join(map(str, item)) if isinstance(item, list) else item}" for item in items]
    return [*map(printable, lines)] or ["There is no reasoning: only an adapter gives any, and only for questions."]
