"""Paying more Attention to the Image (Liu et al., 2024): image keys are boosted, and the text-only prior loses."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from veridical.engine.edits import Edit, Keys
from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.methods.contrast import Contrast, Share, without_images
from veridical.methods.layers import layers_from
from veridical.methods.settings import settings


@dataclass(frozen=True, eq=False)
class ImageBoost(Edit):
    alpha: float

    def scores(self, layer: int, scores: Tensor, keys: Keys) -> Tensor:
        return torch.where(keys.is_image, scores + self.alpha * scores.abs(), scores)


@settings
class PAI(Method):
    name = "pai"
    presets = {  # noqa: RUF012
        "paper": {"alpha": 0.5, "gamma": 1.1, "beta": 0.1, "first_layer": 2},
        "code": {"alpha": 0.2, "gamma": 1.1, "beta": 0.1, "first_layer": 2},
    }
    ranges = {"alpha": (0.0, 0.7), "gamma": (1.0, 2.0)}  # noqa: RUF012

    alpha: NonNegativeFloat = 0.2
    gamma: Annotated[float, Field(ge=1)] = 1.1
    beta: Share = 0.1
    first_layer: NonNegativeInt = 2

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        boost = ImageBoost(layers_from(self.first_layer, row, "pai.first_layer"), self.alpha) if self.alpha else None
        branch = row.open(without_images(row)) if self.gamma > 1 else None
        return BoostedContrast(self.name, branch, self.gamma - 1, self.beta, boost=boost)


@dataclass(eq=False, kw_only=True)
class BoostedContrast(Contrast):
    boost: ImageBoost | None

    def prepare(self, step: Step) -> Flow[None]:
        if self.boost:
            step.span.add(self.boost)
        return super().prepare(step)

    def describe(self, step: Step) -> dict[str, Any]:
        return {"boosted_layers": sum(len(edit.layers) for edit in step.span.edits if edit is self.boost)}
