"""Visual Contrastive Decoding (Leng et al., 2024): what the model would also say of a noised image loses."""

import zlib
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from veridical.engine.method import Method, Steering
from veridical.engine.row import Row
from veridical.methods.contrast import Contrast, Share
from veridical.methods.settings import settings

_DIFFUSION_STEPS = 1000


@settings
class VCD(Method):
    name = "vcd"
    presets = {  # noqa: RUF012
        "paper": {"alpha": 1.0, "beta": 0.1, "noise_step": 500},
        "pope-script": {"alpha": 1.0, "beta": 0.2, "noise_step": 500},
    }
    ranges = {"alpha": (0.1, 2.0), "beta": (0.02, 0.5), "noise_step": (200, 999)}  # noqa: RUF012

    alpha: NonNegativeFloat = 1.0
    beta: Share = 0.1
    noise_step: Annotated[int, Field(ge=0, lt=_DIFFUSION_STEPS)] = 500
    seed: int = 0  # not the request's, so that all questions about a photo share one noised prefix

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        label = " ".join([self.name, str(self.noise_step), str(self.seed), *(photo.digest for photo in row.photos)])
        noised = row.prompt.with_pixels(lambda pixels: self.noised(pixels, zlib.crc32(label.encode())), label)
        return Contrast.against(noised, row, self.name, self.alpha, self.beta)

    def noised(self, pixels: Tensor, seed: int) -> Tensor:
        """Normalised pixels after `noise_step` steps of forward diffusion."""
        variances = 1e-5 + (5e-3 - 1e-5) * torch.linspace(-6, 6, _DIFFUSION_STEPS).sigmoid()
        signal = (1 - variances[: self.noise_step + 1]).prod()
        noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(seed))
        return (signal.sqrt() * pixels.float() + (1 - signal).sqrt() * noise).to(pixels.dtype)
