"""From logits to a token."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from veridical.errors import VeridicalError

_COLDEST = 1e-20  # a lower temperature is 0 in float32


@dataclass(frozen=True)
class Sampling:
    """Greedy at temperature 0. Otherwise the Gumbel-max trick, with noise that depends on the seed and step alone."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise VeridicalError(f"The temperature is {self.temperature}; it must be 0 or more.")
        if not 0 < self.top_p <= 1:
            raise VeridicalError(f"top_p is {self.top_p}; it must be above 0 and at most 1.")
        if self.top_k is not None and self.top_k < 1:
            raise VeridicalError(f"top_k is {self.top_k}; it must be 1 or more.")

    @property
    def truncates(self) -> bool:
        return self.temperature > 0 and (self.top_k is not None or self.top_p < 1)

    def noise(self, step: int, logits: Tensor) -> Tensor | None:
        """What this step adds to the logits before taking the largest."""
        if self.temperature == 0:
            return None
        uniform = np.random.default_rng([self.seed % 2**64, step]).random(len(logits), dtype=np.float32)
        gumbel = torch.from_numpy(uniform).clamp_(min=1e-20).log_().neg_().log_().neg_()
        return gumbel.to(logits.device) * self.temperature

    def pick(self, logits: Tensor, noise: Tensor | None) -> int:
        if noise is not None:
            logits = self.truncate(logits) + noise
        return int(logits.numpy().argmax() if logits.is_cpu else logits.argmax())  # NumPy's is ten times faster

    def truncate(self, logits: Tensor) -> Tensor:
        if self.top_k is not None and self.top_k < len(logits):
            logits = logits.masked_fill(logits < logits.topk(self.top_k).values[-1], -torch.inf)
        if self.top_p < 1:
            chances = ((logits - logits.max()) / max(self.temperature, _COLDEST)).softmax(-1)
            # The rest weigh less than 1 - top_p together, so they need no sorting.
            likely = chances[chances >= (1 - self.top_p) / len(chances)].sort(descending=True).values
            least = likely[likely.cumsum(0) - likely < self.top_p][-1]
            logits = logits.masked_fill(chances < least, -torch.inf)
        return logits


def penalise_repeats(logits: Tensor, seen: list[int], penalty: float) -> Tensor:
    tokens = torch.tensor([token for token in set(seen) if token < len(logits)], device=logits.device)
    scores = logits[tokens]
    return logits.index_put((tokens,), torch.where(scores < 0, scores * penalty, scores / penalty))
