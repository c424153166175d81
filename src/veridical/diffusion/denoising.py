"""The batched denoising loop of masked diffusion, with LLaDA's and Dream's ways to reveal tokens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper

from veridical.diffusion.distributions import Summary, draw, summarise
from veridical.diffusion.sampler import LLADA_ORDERS, Sampler

DREAM_FINAL_TIME = 1e-3


@dataclass(frozen=True)
class Canvas:
    """A batch of prompts with their answers' positions, padded on the right."""

    ids: Tensor  # [rows, width]
    present: Tensor  # [rows, width], False on padding
    slots: Tensor  # [rows, length], where the answers stand

    @property
    def prompt(self) -> Tensor:
        return self.present.scatter(1, self.slots, False)


@dataclass(frozen=True)
class Prediction:
    """What one forward pass says about the answers' positions."""

    logits: Tensor  # [rows, length, vocabulary]
    states: Tensor  # [rows, length, hidden], after the middle layer
    question_states: Tensor  # [rows, hidden], the prompt's mean after the last layer


@dataclass(frozen=True)
class Step:
    """A prediction, and the tokens that were revealed because of it."""

    prediction: Prediction
    summary: Summary
    tokens: Tensor  # [rows, length], the answers after this step
    revealed: Tensor  # [rows, length]
    offset: int = 0  # of these positions in the answer, for a model that writes it one part at a time


def denoise(
    predict: Callable[[Canvas], Prediction],
    canvas: Canvas,
    sampler: Sampler,
    *,
    mask_id: int,
    end_ids: Sequence[int],
    seeds: Sequence[int],
) -> Iterator[Step]:
    """Yields every step. Each row has its own random stream, so its answer does not depend on its neighbours."""
    device = canvas.ids.device
    streams = [torch.Generator().manual_seed(seed) for seed in seeds]
    ends = torch.tensor(end_ids, dtype=torch.long, device=device)
    tokens = torch.full_like(canvas.slots, mask_id)
    masked = torch.ones_like(tokens, dtype=torch.bool)
    stale = True
    for step in range(sampler.steps):
        if stale:
            current = Canvas(canvas.ids.scatter(1, canvas.slots, tokens), canvas.present, canvas.slots)
            prediction = predict(current)
            summary = summarise(prediction.logits)
            logits = _steered(prediction.logits, predict, current, sampler, mask_id, ends)
        noise = torch.stack([torch.rand(2, sampler.length, generator=stream) for stream in streams], 1)
        token_noise, order_noise = noise.to(device)
        if sampler.temperature == 0 and logits is prediction.logits and sampler.order == "low_confidence":
            candidates, confidence = summary.likeliest, summary.top_probability
        else:
            candidates, confidence = _propose(logits, sampler, token_noise, order_noise)
        if sampler.order_temperature:
            confidence = confidence / sampler.order_temperature - (-order_noise.clamp_min(1e-20).log()).log()
        if sampler.ending == "late":
            confidence = confidence.masked_fill(torch.isin(candidates, ends), torch.finfo(confidence.dtype).min)
        revealed = _reveal(masked, confidence, order_noise, sampler, step)
        tokens = torch.where(revealed, candidates, tokens)
        masked = masked & ~revealed
        # Dream's schedule leaves half its steps idle, and an unchanged canvas needs no second pass.
        stale = bool(revealed.any())
        yield Step(prediction, summary, tokens, revealed)


def _steered(
    logits: Tensor,
    predict: Callable[[Canvas], Prediction],
    canvas: Canvas,
    sampler: Sampler,
    mask_id: int,
    ends: Tensor,
) -> Tensor:
    if sampler.guidance:
        blind = predict(Canvas(canvas.ids.masked_fill(canvas.prompt, mask_id), canvas.present, canvas.slots))
        logits = torch.lerp(blind.logits.float(), logits.float(), 1 + sampler.guidance)
    if sampler.ending == "forbid":
        logits = logits.index_fill(-1, ends, -torch.inf)
    return logits


def _propose(logits: Tensor, sampler: Sampler, token_noise: Tensor, order_noise: Tensor) -> tuple[Tensor, Tensor]:
    """A token for every position, and the confidence by which positions are ranked."""
    scores = logits.flatten(0, 1).float() / (sampler.temperature or 1)
    if sampler.top_p < 1:
        scores = TopPLogitsWarper(sampler.top_p)(None, scores)
    if sampler.top_k:
        scores = TopKLogitsWarper(sampler.top_k)(None, scores)
    probabilities = scores.softmax(-1).view(logits.shape)
    candidates = draw(probabilities, token_noise) if sampler.temperature else probabilities.argmax(-1)
    match sampler.order:
        case "low_confidence":  # LLaDA ranks by the untempered probability, Dream by the tempered one
            confidence = logits.float().softmax(-1).gather(-1, candidates[..., None])[..., 0]
        case "maskgit_plus":
            confidence = probabilities.gather(-1, candidates[..., None])[..., 0]
        case "topk_margin":
            best, second = probabilities.topk(2).values.unbind(-1)
            confidence = best - second
        case "entropy":
            confidence = torch.xlogy(probabilities, probabilities).sum(-1)
        case _:
            confidence = order_noise
    return candidates, confidence


def _reveal(masked: Tensor, confidence: Tensor, order_noise: Tensor, sampler: Sampler, step: int) -> Tensor:
    count: int | Tensor
    if sampler.order in LLADA_ORDERS:
        block_steps, block_length = sampler.steps // sampler.blocks, sampler.length // sampler.blocks
        block, step_in_block = divmod(step, block_steps)
        masked = masked & (torch.arange(sampler.length, device=masked.device) < (block + 1) * block_length)
        count = block_length // block_steps + (step_in_block < block_length % block_steps)
    else:
        now, then = torch.linspace(1, DREAM_FINAL_TIME, sampler.steps + 1)[step : step + 2]
        share = float(1 - then / now) if step < sampler.steps - 1 else 1.0
        if sampler.order == "origin":
            return masked & (order_noise < share)
        count = (masked.sum(1, keepdim=True) * share).floor()
    ranks = confidence.masked_fill(~masked, -torch.inf).argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    return masked & (ranks < count)
