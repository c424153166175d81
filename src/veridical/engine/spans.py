"""What a request can ask of the scheduler. A request is a generator that yields these."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from torch import Tensor

from veridical.engine.cache import Slot
from veridical.engine.edits import Edit
from veridical.models.prompt import Prompt

T = TypeVar("T")


@dataclass(eq=False)
class Span:
    """Tokens to run, which see the slot's first `start` keys and one another. A pass fills in the results."""

    tokens: list[int]
    start: int
    slot: Slot
    prompt: Prompt  # gives the positions and the image features
    keep: bool = True  # whether the slot stores their keys, and then ends with them
    outputs: int = 1  # how many of the last tokens get logits
    edits: tuple[Edit, ...] = ()
    # Of the logits. Its gradient reaches the edits' tensors, unless it gives None.
    objective: Callable[[Tensor], Tensor | None] | None = None
    save_at: int | None = None  # the layer whose input is saved
    resume: tuple[int, Tensor] | None = None  # a saved layer and input, to skip the layers below

    logits: Tensor = field(init=False, repr=False)  # [outputs, vocabulary], float32
    saved: tuple[int, Tensor] | None = field(default=None, init=False, repr=False)
    readings: dict[Any, Tensor] = field(default_factory=dict, init=False, repr=False)  # what its edits recorded

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    def add(self, edit: Edit) -> None:
        self.edits += (edit,)
        if self.resume and edit.layers.start < self.resume[0]:
            self.resume = None


@dataclass(frozen=True)
class Work:
    """Slow work by a model. Requests that name the same function share one call, with their items joined."""

    function: Callable[[Sequence[Any]], Sequence[Any]]
    items: Sequence[Any]
    pause: float = 0.0  # after it, waiting users get passes for this share of the time that it took


@dataclass(frozen=True)
class Background:
    """Slow work for another thread, such as reading a photo."""

    function: Callable[[], Any]


@dataclass(frozen=True)
class Wait:
    """Sits out until the other requests have had a pass. If `for_memory`, no new request is let in meanwhile."""

    for_memory: bool = False


# A list of spans runs in one pass; a string is text for the user.
Effect: TypeAlias = list[Span] | Work | Background | Wait | str
Flow: TypeAlias = Generator[Effect, Any, T]
