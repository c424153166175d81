"""Answers for a terminal. Model text and file names are data, never escape codes or Rich markup."""

import re

from rich.text import Text

from veridical.records import Answer
from veridical.report.marks import claim_pieces

_STYLES = {"supported": "green", "doubted": "bold underline red", "unchecked": "yellow", None: ""}
# C0 and C1 controls but for tab and newline, the codes that reorder text, and surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with control characters spelt out, as in `\\x1b`. Safe on each piece of a stream."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def marked(answer: Answer) -> Text:
    """The answer's text: supported claims green, doubted ones red and underlined, unchecked ones yellow."""
    return Text.assemble(*((printable(piece.text), _STYLES[piece.status]) for piece in claim_pieces(answer)))
