"""What a decoding method is. The engine knows none by name."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from torch import Tensor

from veridical.engine.spans import Flow, Span
from veridical.records import Answer

if TYPE_CHECKING:
    from veridical.engine.row import Row

T = TypeVar("T")


@dataclass(eq=False)
class Step:
    """The choice of one token."""

    row: "Row"
    span: Span  # runs the last token and gives the logits
    branches: list[Span] = field(default_factory=list)  # spans that ride in the same pass
    trace: dict[str, Any] | None = None  # methods add what they did, when the user asked to see it
    ran: bool = False  # a method has run `span` as it should be, so the row need not
    logits: Tensor = field(init=False)  # [vocabulary]
    # True when the token will be the largest of these logits plus `row.noise`, so that only the winner matters.
    decisive: bool = False
    uncut: Tensor | None = None  # the logits before a method ruled tokens out, so that a margin stays finite


class Steering:
    """Hooks on each step, in the order in which they run. Any of them may be a generator that yields effects.

    Keep no state that `row.tokens` does not determine: rows rewind and branch.
    """

    def prepare(self, step: Step) -> Flow[None] | None:
        """Runs extra passes, adds edits to `step.span`, or adds to `step.branches`."""
        return None

    def contrast(self, step: Step) -> Flow[None] | None:
        """Combines `step.logits` with the branches' logits."""
        return None

    def rescale(self, step: Step) -> Flow[None] | None:
        """Reshapes `step.logits` just before sampling."""
        return None


class Method(Steering):
    """A frozen dataclass of settings. Override the hooks here, or in an object that `start` makes for each row."""

    name: ClassVar[str] = ""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    ranges: ClassVar[dict[str, Any]] = {}  # what `tune` searches: (low, high), or a list of choices
    samples: ClassVar[bool] = True  # False where it takes no temperature

    def start(self, row: "Row") -> Flow[Steering] | Steering:
        return self


class Driver(Method):
    """A method that runs the token loop itself: it may write, ask, rewind and ban before it releases text."""

    def drive(self, row: "Row") -> Flow[Answer]:
        raise NotImplementedError


def settle(result: Flow[T] | T) -> Flow[T]:
    """The result of a hook, whether or not it is a generator."""
    return (yield from result) if isinstance(result, Generator) else result
