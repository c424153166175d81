"""Scores that need no training. Higher is riskier, and none is a probability."""

from collections.abc import Callable

import torch
from torch import Tensor

from veridical.diffusion.evidence import kept
from veridical.diffusion.signals import Signals


def tre(signals: Signals) -> Tensor:
    """TRE (arXiv 2607.22661): each token's entropy when it was revealed, weighted by how late that was."""
    assert signals.entropy is not None and signals.revealed_at is not None
    when_revealed = signals.entropy.gather(1, signals.revealed_at[:, None])[:, 0]
    return (when_revealed * (signals.revealed_at + 1)).sum(1) / signals.steps


def mean_entropy(signals: Signals) -> Tensor:
    assert signals.entropy is not None and signals.kinds is not None
    return signals.entropy.sum((1, 2)) / (kept(signals.kinds, "none") & signals.live[..., None]).sum((1, 2))


def perplexity(signals: Signals) -> Tensor:
    """Of the tokens before the end token, each as it was predicted when revealed."""
    assert signals.log_probability is not None
    length = answer_length(signals).clamp_min(1)
    in_answer = torch.arange(signals.log_probability.shape[1]) < length[:, None]
    return (-(signals.log_probability * in_answer).sum(1) / length).exp()


def answer_length(signals: Signals) -> Tensor:
    assert signals.answer_length is not None
    return signals.answer_length


UNTRAINED: dict[str, Callable[[Signals], Tensor]] = {
    score.__name__: score for score in (tre, mean_entropy, perplexity, answer_length)
}
