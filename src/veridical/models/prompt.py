"""A conversation as one model reads it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor

from veridical.files.photos import Photo

Detail = Literal["low", "auto", "high"]


@dataclass(frozen=True)
class Turn:
    role: str
    parts: Sequence[str | Photo]

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True)
class ReplyFrame:
    """What the chat template puts around a reply."""

    lead: str
    end: int


@dataclass(frozen=True)
class Features:
    """What the vision tower gives for a prompt's image tokens, each [image tokens, hidden]."""

    embeddings: Tensor
    after_layers: Sequence[Tensor] = ()  # added again after the first layers (DeepStack)

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        embeddings, *after_layers = map(torch.cat, zip(*((p.embeddings, *p.after_layers) for p in parts), strict=True))
        return cls(embeddings, after_layers)


@dataclass(eq=False)
class Album:
    """The photos of a conversation, with all that is worked out from them once and shared by its prompts."""

    photos: Sequence[Photo]
    detail: Detail
    processor: Any
    features: dict[int, Features] = field(default_factory=dict)  # by `Prompt.image_key`


@dataclass(frozen=True, eq=False)
class Prompt:
    turns: Sequence[Turn]
    album: Album
    tokens: list[int]
    is_image: list[bool]
    inputs: dict[str, Tensor]  # the processor's output
    pixels_name: str
    image_key: int  # negative; equal where the image tokens carry the same features
    grid: list[tuple[int, ...]] | None = None  # each token's (time, row, column), where positions have axes
    two_way_images: bool = False  # an image's tokens all see one another
    reply: tuple[int, ...] = ()  # the last of `tokens`, where the model has begun its reply

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def identity(self) -> list[int]:
        """Two prompts' keys and values are the same as far as this is."""
        return [self.image_key if image else token for token, image in zip(self.tokens, self.is_image, strict=True)]

    @cached_property
    def image_end(self) -> int:
        """The index after the last image token, or 0."""
        return len(self) - self.is_image[::-1].index(True) if any(self.is_image) else 0

    @cached_property
    def image_mask(self) -> Tensor:
        """`is_image` as far as `image_end`."""
        return torch.tensor(self.is_image[: self.image_end], dtype=torch.bool)

    def position(self, index: int) -> tuple[int, ...]:
        if self.grid is None:
            return (index,)
        if index < len(self):
            return self.grid[index]
        return tuple(axis + index - len(self) + 1 for axis in self.grid[-1])

    def continued(self, reply: Sequence[int]) -> "Prompt":
        """The same prompt, with the beginning of its reply."""
        if self.reply or not reply:
            return self
        grid = self.grid and [*map(self.position, range(len(self) + len(reply)))]
        is_image = self.is_image + [False] * len(reply)
        return replace(self, tokens=[*self.tokens, *reply], is_image=is_image, grid=grid, reply=tuple(reply))

    def with_pixels(self, change: Callable[[Tensor], Tensor], label: str) -> "Prompt":
        """The same prompt about altered pixels. Equal labels must mean equal changes."""
        inputs = {**self.inputs, self.pixels_name: change(self.inputs[self.pixels_name].float())}
        return replace(self, inputs=inputs, image_key=image_key(self.image_key, label))


def image_key(*parts: object) -> int:
    return -1 - abs(hash(parts))
