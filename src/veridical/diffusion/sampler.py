"""The settings that say how an answer is denoised."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from veridical.errors import VeridicalError

LLADA_ORDERS = ("low_confidence", "random")
DREAM_ORDERS = ("origin", "maskgit_plus", "topk_margin", "entropy")
GEMMA_ORDER = "entropy_bound"
ENDINGS = ("free", "late", "forbid")


@dataclass(frozen=True)
class Sampler:
    """`length` positions are filled in `steps` steps. `order` picks those that each step reveals."""

    length: int
    steps: int
    order: str = "low_confidence"
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    order_temperature: float = 0.0  # above zero, positions are drawn by confidence instead of ranked
    block_length: int | None = None  # blocks are finished from left to right
    guidance: float = 0.0  # classifier-free, against a masked prompt
    ending: str = "free"  # end tokens may be revealed last ("late") or never ("forbid")
    seed: int = 0

    def __post_init__(self) -> None:
        for name, known in (("order", (*LLADA_ORDERS, *DREAM_ORDERS, GEMMA_ORDER)), ("ending", ENDINGS)):
            if getattr(self, name) not in known:
                raise VeridicalError(f"Unknown {name} '{getattr(self, name)}'; use {', '.join(known)}.")
        for name in ("length", "steps", "top_k", "block_length"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise VeridicalError(f"{name} is {value}; use 1 or more.")
        for name in ("temperature", "order_temperature", "guidance"):
            if not 0 <= getattr(self, name) < float("inf"):
                raise VeridicalError(f"{name} is {getattr(self, name)}; use a number from 0 up.")
        if not 0 < self.top_p <= 1:
            raise VeridicalError(f"top_p is {self.top_p}; use a number above 0 and up to 1.")
        if self.order == "origin" and self.ending == "late":
            raise VeridicalError("The order 'origin' ranks no positions, so none can come late; use another order.")
        if self.block_length is not None:
            if self.order not in LLADA_ORDERS:
                raise VeridicalError(f"The order '{self.order}' has no blocks; use {' or '.join(LLADA_ORDERS)}.")
            if self.length % self.block_length or self.steps % self.blocks:
                raise VeridicalError(
                    f"Blocks of {self.block_length} do not fit {self.length} positions and {self.steps} steps; "
                    "the block length must divide the length, and the number of blocks the steps."
                )

    @property
    def blocks(self) -> int:
        return self.length // (self.block_length or self.length)


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Some of a sampler's fields, each converted to its type, and checked as far as it can be without the rest."""
    types = get_type_hints(Sampler)
    parsed = {}
    for name, value in settings.items():
        if name not in types:
            raise VeridicalError(f"Unknown sampler setting '{name}'; use {', '.join(types)}.")
        try:
            parsed[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            raise VeridicalError(f"{name} cannot be {value!r}: {error.errors()[0]['msg'].lower()}.") from None
    Sampler(**{"length": 1, "steps": 1, **parsed, "block_length": None})
    return parsed
