"""Reductions over the vocabulary, made on the device that holds the logits."""

from dataclasses import dataclass

import torch
from torch import Tensor

# Logits are reduced a piece at a time: on a CPU the piece stays in cache, on a GPU its float32 copy stays small.
CPU_PIECE, GPU_PIECE = 2**17, 2**26


@dataclass(frozen=True)
class Summary:
    """Each position's distribution in four numbers, all [rows, length]."""

    likeliest: Tensor
    top_probability: Tensor
    log_total: Tensor  # a logit minus this is a log-probability
    entropy: Tensor  # nats


def summarise(logits: Tensor) -> Summary:
    """One softmax serves both the sampler's confidence and the entropy."""
    on_cpu = logits.device.type == "cpu"
    pieces = []
    for piece in logits.detach().flatten(0, -2).split(max(1, (CPU_PIECE if on_cpu else GPU_PIECE) // logits.shape[-1])):
        scores = piece.float()
        # numpy's argmax is vectorised, and over ten times as fast as torch's.
        likeliest = (torch.from_numpy(scores.numpy().argmax(-1)) if on_cpu else scores.argmax(-1))[:, None]
        top, probabilities = scores.gather(-1, likeliest), scores.softmax(-1)
        below_top = (top - scores).mul_(probabilities).nansum(-1)  # a forbidden token gives 0 * inf
        pieces.append((likeliest, top, probabilities.gather(-1, likeliest), below_top))
    likeliest, top, chance, below_top = (torch.cat(part).view(logits.shape[:-1]) for part in zip(*pieces, strict=True))
    return Summary(likeliest, chance, top - chance.log(), below_top - chance.log())


def draw(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Samples by the inverse distribution function, which needs one random number a position and no float64."""
    cumulative = probabilities.cumsum(-1)
    return torch.searchsorted(cumulative, (1 - uniform[..., None]) * cumulative[..., -1:])[..., 0]
