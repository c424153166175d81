"""The numbers that denoising leaves behind, for any number of answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Signals:
    """Steps run in the order of generation. Shorter traces are padded with zeros up to the longest.

    The DynHD authors' traces hold only `steps`, `question_states` and `evidence`; ours hold all but `evidence`.
    """

    steps: Tensor  # [rows]
    question_states: Tensor  # [rows, hidden]
    entropy: Tensor | None = None  # [rows, steps, length], before each step reveals anything
    kinds: Tensor | None = None  # [rows, steps, length], of the likeliest token
    revealed_at: Tensor | None = None  # [rows, length], a step's index
    log_probability: Tensor | None = None  # [rows, length], of each token when it was revealed
    answer_length: Tensor | None = None  # [rows], tokens before the end token
    answer_states: Tensor | None = None  # [rows, hidden], the mean over steps and filtered positions
    unfiltered_states: Tensor | None = None  # the same over all positions
    evidence: Tensor | None = None  # [rows, steps, 3]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: Tensor | list[int]) -> "Signals":
        return Signals(**{name: tensor[rows] for name, tensor in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    @property
    def live(self) -> Tensor:
        """[rows, steps], False on padding."""
        series = self.evidence if self.entropy is None else self.entropy
        assert series is not None
        return torch.arange(series.shape[1]) < self.steps[:, None]

    @staticmethod
    def join(parts: Sequence["Signals"]) -> "Signals":
        joined = {}
        for name, first in parts[0].tensors().items():
            tensors = [getattr(part, name) for part in parts]
            over_time = first.dim() == 3
            joined[name] = pad_sequence([r for t in tensors for r in t], True) if over_time else torch.cat(tensors)
        return Signals(**joined)
