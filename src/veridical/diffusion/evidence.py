"""Reduces each step's token entropies to DynHD's three numbers: their mean, maximum and top-k mean."""

import torch
from torch import Tensor

from veridical.diffusion.semantic_filter import Kind
from veridical.diffusion.signals import Signals

TOP_K = 5
NAMES = ("mean", "maximum", f"top-{TOP_K} mean")


def kept(kinds: Tensor, token_filter: str = "lenient") -> Tensor:
    """The positions that count. The lenient filter falls back on function words, so that "The Who" leaves evidence."""
    if token_filter == "none":
        return kinds != Kind.ABSENT
    if token_filter == "paper":
        return kinds == Kind.CONTENT
    meaningful = kinds <= Kind.SLIGHT
    return torch.where(meaningful.any(-1, keepdim=True), meaningful, kinds == Kind.FUNCTION)


def reduce(entropy: Tensor, counted: Tensor) -> Tensor:
    """[..., length] to [..., 3]. A step at which nothing counts gives zeros."""
    entropy, count = entropy * counted, counted.sum(-1)
    top = entropy.topk(min(TOP_K, entropy.shape[-1])).values
    return torch.stack([entropy.sum(-1) / count.clamp_min(1), top[..., 0], top.sum(-1) / count.clamp(1, TOP_K)], -1)


def evidence_of(signals: Signals, token_filter: str) -> Tensor:
    """[rows, steps, 3]"""
    if signals.evidence is not None:
        return signals.evidence
    assert signals.entropy is not None and signals.kinds is not None
    return reduce(signals.entropy, kept(signals.kinds, token_filter))
