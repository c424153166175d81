"""Generated tokens and their text, which grow and rewind together."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Sequence
from typing import Any

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
_LONGEST_CHARACTER = 4  # in byte tokens
END_OF_STRING = "\ufdd1"  # a Unicode noncharacter
_JSON_CHARACTERS = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|(?:\\u[0-9a-fA-F]{4}){2})*')
_CUT_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?")


class Transcript:
    def __init__(self, decode: Callable[[Sequence[int]], str]) -> None:
        self._decode = decode
        self.tokens: list[int] = []
        self.text = ""
        self._ends = [0]  # the text's length after each number of tokens
        self._settled = [0]  # the numbers of tokens that end on a whole character

    def append(self, token: int) -> None:
        self.tokens.append(token)
        piece = self._unsettled()
        held = len(self.tokens) - self._settled[-1]
        if piece and (not piece.endswith(_INCOMPLETE) or held > 4 * _LONGEST_CHARACTER):
            self.text += piece
            self._settled.append(len(self.tokens))
        self._ends.append(len(self.text))

    def rewind(self, length: int) -> None:
        del self.tokens[length:], self._ends[length + 1 :], self._settled[bisect_right(self._settled, length) :]
        self.text = self.text[: self._ends[-1]]

    def tokens_before(self, offset: int) -> int:
        """How many tokens lie wholly before this character."""
        end = self._ends[bisect_right(self._ends, offset) - 1]
        return bisect_left(self._ends, end)

    def tokens_covering(self, offset: int) -> int:
        """How many tokens it takes to write this many characters."""
        return min(bisect_left(self._ends, offset), len(self.tokens))

    def _unsettled(self) -> str:
        # A token's text depends on the one before it, as with SentencePiece's leading space.
        anchor, settled = self._settled[max(0, len(self._settled) - 2)], self._settled[-1]
        return self._decode(self.tokens[anchor:])[len(self._decode(self.tokens[anchor:settled])) :]


class Outlet:
    """Hands a growing text to the user in pieces, without its leading space."""

    def __init__(self) -> None:
        self.released = 0

    def release(self, text: str, length: int) -> Generator[str, Any, None]:
        if piece := text[self.released : length] if self.released else text[:length].lstrip():
            self.released = length
            yield piece


def unquote(text: str) -> str:
    """What the inside of a JSON string says so far. Where the string closes, or breaks, stands `END_OF_STRING`."""
    end = match.end() if (match := _JSON_CHARACTERS.match(text)) else 0
    said = json.loads(f'"{text[:end]}"', strict=False)
    return said if end == len(text) else said + (_INCOMPLETE if _CUT_ESCAPE.fullmatch(text, end) else END_OF_STRING)


def find_stop(text: str, stops: Sequence[str], start: int = 0) -> int | None:
    return min((found for stop in stops if (found := text.find(stop, start)) >= 0), default=None)


def safe_length(text: str, stops: Sequence[str]) -> int:
    """How much of a growing text is final: not trailing space, nor what may become a stop string."""
    held = [size for stop in stops for size in range(1, len(stop)) if text.endswith(stop[:size])]
    return len(text[: len(text) - max(held, default=0)].rstrip())
