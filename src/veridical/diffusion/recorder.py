"""Watches a batch being denoised, and keeps a few numbers a position instead of its logits."""

import torch
from torch import Tensor

from veridical.diffusion.backbones.base import Backbone
from veridical.diffusion.denoising import Step
from veridical.diffusion.evidence import kept
from veridical.diffusion.semantic_filter import Kind, SemanticFilter
from veridical.diffusion.signals import Signals
from veridical.errors import VeridicalError


class Recorder:
    def __init__(self, backbone: Backbone, semantic_filter: SemanticFilter, rows: int, length: int) -> None:
        self._backbone, self._filter = backbone, semantic_filter
        self._entropy: list[Tensor] = []
        self._kinds: list[Tensor] = []
        self._tokens = torch.zeros(rows, length, dtype=torch.long)
        self._revealed_at = torch.zeros(rows, length, dtype=torch.long)
        self._log_probability = torch.zeros(rows, length)
        self._written = 0
        self._state_sums: Tensor | float = 0.0  # [rows, 2, hidden]: filtered, then unfiltered
        self._state_counts = torch.zeros(rows, 2, 1)

    def __call__(self, step: Step) -> None:
        prediction, summary, index = step.prediction, step.summary, len(self._entropy)
        if index == 0:
            self._question_states = prediction.question_states.cpu()
        self._written = step.offset + step.tokens.shape[1]
        part, margins = slice(step.offset, self._written), (step.offset, self._tokens.shape[1] - self._written)

        kinds = self._filter.kinds(summary.likeliest.cpu())
        self._entropy.append(torch.nn.functional.pad(summary.entropy.cpu(), margins))
        self._kinds.append(torch.nn.functional.pad(kinds, margins, value=Kind.ABSENT))

        revealed = step.revealed.cpu()
        log_probability = prediction.logits.gather(-1, step.tokens[..., None])[..., 0] - summary.log_total
        self._tokens[:, part] = step.tokens.cpu()
        self._revealed_at[:, part][revealed] = index
        self._log_probability[:, part][revealed] = log_probability.cpu()[revealed]

        weights = torch.stack([kept(kinds), kept(kinds, "none")], 1).float()
        self._state_sums = weights.to(prediction.states.device) @ prediction.states.float() + self._state_sums
        self._state_counts += weights.sum(-1, keepdim=True)

    def finish(self) -> tuple[list[str], Signals]:
        """The answers' texts, and their signals."""
        rows = self._tokens[:, : self._written].tolist()
        answers = [row[: self._backbone.answer_length(row)] for row in rows]
        states = torch.as_tensor(self._state_sums).cpu() / self._state_counts.clamp_min(1)
        signals = Signals(
            steps=torch.full((len(rows),), len(self._entropy)),
            question_states=self._question_states,
            entropy=torch.stack(self._entropy, 1),
            kinds=torch.stack(self._kinds, 1),
            revealed_at=self._revealed_at,
            log_probability=self._log_probability,
            answer_length=torch.tensor([len(answer) for answer in answers]),
            answer_states=states[:, 0],
            unfiltered_states=states[:, 1],
        )
        if not all(tensor.isfinite().all() for tensor in signals.tensors().values()):
            raise VeridicalError("The model gave numbers that are not finite; use --dtype bfloat16 or float32.")
        return [self._backbone.text(answer) for answer in answers], signals
