"""Self-Introspective Decoding (Huo et al., 2025): what the least attended image tokens alone would suggest loses."""

from dataclasses import dataclass
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from veridical.engine.edits import Edit, Keys
from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.methods.contrast import Contrast, Share
from veridical.methods.layers import layers_from
from veridical.methods.settings import settings


@dataclass(frozen=True, eq=False)
class LeastAttended(Edit):
    """Its first layer ranks the image's keys, and the later ones see only the least attended."""

    keep: float

    def weights(self, layer: int, weights: Tensor, keys: Keys) -> Tensor:
        if layer == self.layers.start:
            attention = weights.mean(1, keepdim=True).masked_fill(~keys.is_image, torch.inf)  # [rows, 1, keys]
            rank = attention.argsort(dim=-1, stable=True).argsort(dim=-1)
            kept = (keys.is_image.sum(-1, keepdim=True) * self.keep).round()
            keys.readings["hidden"] = keys.is_image & (rank >= kept)
        return weights

    def scores(self, layer: int, scores: Tensor, keys: Keys) -> Tensor:
        return scores if layer == self.layers.start else scores.masked_fill(keys.readings["hidden"], -torch.inf)


@settings
class SID(Method):
    name = "sid"
    presets = {  # noqa: RUF012
        "paper": {"alpha": 1.0, "beta": 0.1, "layer": 1, "keep": 100 / 576},
        "code": {"alpha": 0.5, "beta": 0.1, "layer": 1, "keep": 100 / 576},
    }
    ranges = {"alpha": (0.1, 2.0), "beta": (0.02, 0.5), "keep": (0.02, 0.5)}  # noqa: RUF012

    alpha: NonNegativeFloat = 1.0
    beta: Share = 0.1
    layer: NonNegativeInt = 1  # whose attention ranks the image tokens
    keep: Share = 100 / 576

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        edit = LeastAttended(layers_from(self.layer, row, "sid.layer"), self.keep)
        return Introspection.against(row.prompt, row, self.name, self.alpha, self.beta, edit)


class Introspection(Contrast):
    def describe(self, step: Step) -> dict[str, Any]:
        return {"hidden_image_tokens": int(self.span.readings["hidden"].sum()) if self.branch else 0}
