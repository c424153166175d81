"""Runs guessed tokens in a step's pass. Where a guess proves right, a later step finds its logits ready."""

from collections.abc import Sequence

from torch import Tensor

from veridical.engine.context import Context
from veridical.engine.spans import Flow, Span

_GUESSES = {3: 5, 2: 3, 1: 2}  # how many, after a match of this many tokens
_LOOK_BACK = 1024


def guess(tokens: Sequence[int]) -> list[int]:
    """What followed the text's last tokens when they last occurred."""
    best, longest = 0, 0
    for end in range(len(tokens) - 1, max(0, len(tokens) - _LOOK_BACK), -1):
        size = 0
        while size < min(end, len(_GUESSES)) and tokens[end - 1 - size] == tokens[-1 - size]:
            size += 1
        if size > longest:
            best, longest = end, size
        if longest == len(_GUESSES):
            break
    return list(tokens[best : best + _GUESSES[longest]]) if longest else []


class Lookahead:
    """For a row that is alone. Its pass is bound by reading the weights, so a few more tokens cost almost nothing."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._text: list[int] = []  # the row's tokens and then the guesses
        self._logits: Sequence[Tensor] = ()  # after each of its last beginnings

    def run(self, tokens: list[int], most: int) -> Flow[Span]:
        """The span of the last token, with its logits. The row will hold at most `most` tokens."""
        behind = len(self._text) - len(tokens)
        if not 0 <= behind < len(self._logits) or self._text[: len(tokens)] != tokens:
            span, guesses = (yield from self.context.span(tokens)), guess(tokens)[: max(0, most - len(tokens) - 1)]
            if self.context.model.decoder.is_long(span.end + len(guesses)) != span.slot.long:
                guesses = []
            self.context.lengthen(span, guesses)
            yield [span]
            self._text, self._logits, behind = tokens + guesses, span.logits.unbind(), len(guesses)
        span = self.context.last_span(tokens)
        span.logits = self._logits[-1 - behind][None].clone()  # a method may change them in place
        return span
