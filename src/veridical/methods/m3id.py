"""Multi-Modal Mutual-Information Decoding (Favero et al., 2024): the image gains weight as the answer grows."""

import math
from dataclasses import dataclass

from pydantic import NonNegativeFloat, NonNegativeInt

from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.methods.contrast import Contrast, Share, without_images
from veridical.methods.settings import settings

_LARGEST_EXPONENT = 30.0  # the contrast alone decides long before this, and float32 must not overflow


@settings
class M3ID(Method):
    name = "m3id"
    presets = {  # noqa: RUF012
        "paper": {"decay": 0.02, "threshold": 0.3, "beta": 0.0},
        "cutoff": {"decay": 0.02, "threshold": 1.0, "beta": 0.1},
    }
    ranges = {"decay": (0.001, 0.04), "threshold": (0.1, 1.0), "beta": (0.0, 0.5)}  # noqa: RUF012

    decay: NonNegativeFloat = 0.02
    threshold: Share = 0.3  # a step whose likeliest token is surer than this is left alone
    beta: Share = 0.0
    offset: NonNegativeInt = 0  # tokens taken as already written, so that a one-word answer gets some weight

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        branch = row.open(without_images(row)) if self.decay else None
        return GrowingContrast(self.name, branch, 0.0, self.beta, method=self)


@dataclass(eq=False, kw_only=True)
class GrowingContrast(Contrast):
    method: M3ID

    def weight_at(self, step: Step) -> float:
        if float(step.logits.softmax(-1).max()) > self.method.threshold:
            return 0.0
        position = self.method.offset + len(step.row.tokens) + 1
        return math.expm1(min(self.method.decay * position, _LARGEST_EXPONENT))
