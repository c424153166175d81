"""The training pass: the decoder alone, with logits only where there is loss."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from veridical.models.hardware import free_memory
from veridical.models.prompt import Features
from veridical.models.vision_language import VisionLanguageModel
from veridical.scaffold.training.examples import Example
from veridical.scaffold.training.sheet import Sheet

_LOGITS_AT_ONCE = 128  # tokens
_ACTIVATIONS = 40  # numbers kept for the way back, for each number of a layer's input


class Student(nn.Module):
    """Its parameters are the adapter's alone, so that they are all that Trainer saves and shares between processes."""

    def __init__(
        self, model: VisionLanguageModel, adapter: Sequence[nn.Parameter], features: Callable[[Path], Features]
    ) -> None:
        super().__init__()
        self.adapter = nn.ParameterList(adapter)
        self.model, self.features = model, features

    def forward(
        self, examples: Sequence[Example], fields: int, num_items_in_batch: Any = None, **_: Any
    ) -> dict[str, Tensor]:
        """Cross-entropy, averaged over the supervised tokens of the whole step."""
        by_length: dict[bool, list[Example]] = {}
        for example in examples:
            by_length.setdefault(self.model.decoder.is_long(example.supervised(fields).stop), []).append(example)
        total = torch.stack([self._loss(some, fields, long) for long, some in by_length.items()]).sum()
        return {"loss": total / (num_items_in_batch or sum(len(example.supervised(fields)) for example in examples))}

    def _loss(self, examples: Sequence[Example], fields: int, long: bool) -> Tensor:
        decoder = self.model.decoder
        sheet = Sheet(self.model, examples, fields)
        hidden = decoder.embed(sheet.tokens.clamp(max=len(decoder.embed.weight) - 1))
        images = [(rows, self.features(photo)) for photo, rows in sheet.images]
        for rows, features in images:
            hidden[rows] = features.embeddings
        rotations = decoder.rotations(sheet.positions, long)
        recompute = _ACTIVATIONS * hidden.nbytes * len(decoder.blocks) > free_memory(decoder.device) // 2
        for layer, block in enumerate(decoder.blocks):
            arguments = (hidden, rotations[layer], sheet)
            hidden = checkpoint(block, *arguments, use_reentrant=False) if recompute else block(*arguments)
            for rows, features in images:
                if layer < len(features.after_layers):
                    hidden = hidden.index_add(0, rows, features.after_layers[layer])
        return self._cross_entropy(hidden[sheet.predicting], sheet)

    def _cross_entropy(self, hidden: Tensor, sheet: Sheet) -> Tensor:
        """A few tokens' logits at a time, there and back, since all of them would outweigh the model."""
        total, gradients = hidden.new_zeros((), dtype=torch.float32), list[Tensor]()
        for part, targets, weights in zip(
            *(x.split(_LOGITS_AT_ONCE) for x in (hidden.detach(), sheet.targets, sheet.weights)), strict=True
        ):
            loss = cross_entropy(self.model.decoder.logits(part.requires_grad_()), targets, reduction="none") @ weights
            gradients += torch.autograd.grad(loss, part)
            total += loss.detach()
        slope = (hidden.float() * torch.cat(gradients)).sum()
        return total + (slope - slope.detach())  # the loss's value, with its gradient
