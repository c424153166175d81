"""Labelled answers with their signals, and where they came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from veridical.diffusion.sampler import Sampler
from veridical.diffusion.signals import Signals
from veridical.errors import VeridicalError
from veridical.files.journal import differences


@dataclass(frozen=True)
class Source:
    """The backbone and sampler behind some traces. The DynHD authors' files name only the model."""

    model: str
    weights: str | None = None  # a fingerprint
    sampler: Sampler | None = None
    question_pass: bool = False

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Source":
        return replace(cls(**stored), sampler=Sampler(**stored["sampler"]) if stored["sampler"] else None)

    def require(self, other: "Source") -> None:
        """Refuses signals that mean something else than the ones a detector learnt from."""
        changes = list(differences(self._sampling(), other._sampling()))
        if (self.sampler is None) != (other.sampler is None):
            changes = ["only one side was made by the DynHD authors' code"]
        elif (self.weights or self.model) != (other.weights or other.model):
            changes = [f"the model was {self.model} and is now {other.model}, with other weights"]
        if changes:
            raise VeridicalError(
                f"The detector was trained on other traces: {', '.join(changes)}; restore that, or train a new one."
            )

    def _sampling(self) -> dict[str, Any]:
        return {**(asdict(replace(self.sampler, seed=0)) if self.sampler else {}), "question_pass": self.question_pass}


@dataclass(frozen=True)
class Trace:
    id: str
    question: str
    answer: str
    wrong: bool
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def question_key(self) -> str:
        """The same for a repeated question. A detector stores these, and none of its questions' text."""
        return hashlib.sha256(" ".join(self.question.casefold().split()).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Traces:
    source: Source
    rows: list[Trace]
    signals: Signals

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, indices: Sequence[int]) -> "Traces":
        return Traces(self.source, [self.rows[index] for index in indices], self.signals[list(indices)])

    @property
    def examples(self) -> "Examples":
        return Examples(self.signals, torch.tensor([row.wrong for row in self.rows]))


@dataclass(frozen=True)
class Examples:
    """What a learner sees of some traces."""

    signals: Signals
    wrong: Tensor  # [rows], bool
