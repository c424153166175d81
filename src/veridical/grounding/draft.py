"""A row's text, handled a sentence at a time."""

from collections.abc import Collection, Mapping
from os.path import commonprefix
from typing import Literal

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.engine.transcript import find_stop
from veridical.grounding.language import first_sentence_end

Ending = Literal["sentence", "stop", "stop string", "length"]


class Draft:
    """The text up to `accepted` is final. What follows is the sentence in hand, and the token that showed its end."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.accepted = 0

    @property
    def text(self) -> str:
        return self.row.transcript.text

    @property
    def start(self) -> int:
        """Where the sentence in hand begins."""
        return len(self.text) - len(self.text[self.accepted :].lstrip())

    @property
    def tokens_left(self) -> int:
        return self.row.max_tokens - self.row.transcript.tokens_covering(self.accepted)

    def write(self, bans: Mapping[int, Collection[int]]) -> Flow[tuple[int, Ending]]:
        """Writes to the end of a sentence. `bans` holds the tokens that may not stand at each index."""
        row = self.row
        while True:
            stop = find_stop(self.text, row.options.stop)
            if (end := first_sentence_end(self.text[self.accepted : stop])) is not None:
                return self.accepted + end, "sentence"
            if stop is not None:
                self.accepted = min(self.accepted, len(self.text[:stop].rstrip()))
                return len(self.text[:stop].rstrip()), "stop string"
            if len(row.tokens) >= row.max_tokens:
                return len(self.text.rstrip()), "length"
            never_empty = () if self.text.strip() else row.model.end_tokens
            if not (yield from row.advance({*bans.get(len(row.tokens), ()), *never_empty})):
                return len(self.text.rstrip()), "stop"

    def replace(self, start: int, text: str) -> bool:
        """Makes `text` all that follows `start`, keeping the tokens that stay the same. False if it cannot stand."""
        row, wanted = self.row, self.text[:start] + text
        if find_stop(wanted, row.options.stop) is not None:
            return False
        same = len(commonprefix([self.text, wanted]))  # noqa: RUF071
        if same < len(wanted):  # a word is tokenised whole, with the space before it
            same = max(wanted.rfind(" ", 0, same + 1), wanted.rfind("\n", 0, same) + 1, self.accepted, 0)
        before = list(row.tokens)
        row.rewind(row.transcript.tokens_before(same))
        kept = len(row.tokens)
        row.extend(row.tokenize(wanted[len(self.text) :]))
        if len(row.tokens) > row.max_tokens:
            row.rewind(kept)
            row.extend(before[kept:])
            return False
        return True

    def take_back(self, offset: int, bans: dict[int, set[int]]) -> None:
        """Rewinds to the token that holds this character, and bans it there."""
        transcript = self.row.transcript
        index = max(transcript.tokens_covering(offset + 1) - 1, transcript.tokens_covering(self.accepted))
        for later in [at for at in bans if at > index]:
            del bans[later]
        bans.setdefault(index, set()).update(self.row.tokens[index : index + 1])
        self.row.rewind(index)
