"""Conversations as tokens, and which of them carry loss in each phase."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veridical.models.prompt import Prompt
from veridical.models.vision_language import VisionLanguageModel
from veridical.scaffold.targets import Target

MAX_TOKENS = 8192  # a longer example is dropped, as in the paper


@dataclass(frozen=True, eq=False)
class Example:
    """One reply and all that precedes it."""

    photo: Path | None
    tokens: np.ndarray
    positions: np.ndarray  # [tokens, axes]
    start: int  # the reply's first token
    ends: tuple[int, ...]  # where the loss ends when one, two, three or all four fields carry it
    stresses: Mapping[int, float]  # the tokens whose weight is not 1

    def supervised(self, fields: int) -> range:
        return range(self.start, self.ends[min(fields, len(self.ends)) - 1])


Lesson = Sequence[Example]  # a question, or the turns of a conversation


def example_of(
    model: VisionLanguageModel, photo: Path | None, prompt: Prompt, target: Target, *, ended: bool = True
) -> Example:
    """The reply is tokenised whole, so every phase sees the tokens that answering will.

    A token that straddles a cut, such as `"],"`, closes the earlier field and so belongs to it.
    """
    frame = model.reply_frame
    reply = model.tokenize(frame.lead + target.text)
    before = prompt.tokens[-1:]  # a first token's space shows only after another

    def written(count: int) -> int:
        return len(model.decode(before + reply[:count])) - len(model.decode(before)) - len(frame.lead)

    def covering(characters: int) -> int:
        return len(prompt) + bisect_left(range(len(reply) + 1), characters, key=written)

    tokens = [*prompt.tokens, *reply, *([frame.end] if ended else [])]
    positions = np.array([prompt.position(index) for index in range(len(tokens))], np.int32)
    stresses = {covering(character + 1) - 1: weight for character, weight in target.stresses}
    return Example(
        photo, np.array(tokens, np.int32), positions, len(prompt), (*map(covering, target.cuts), len(tokens)), stresses
    )
