"""What the contrastive methods share: a handicapped branch, whose preferences are taken off the model's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from veridical.engine.context import Context
from veridical.engine.edits import Edit
from veridical.engine.method import Steering, Step
from veridical.engine.row import Row
from veridical.engine.spans import Flow, Span
from veridical.models.prompt import Prompt, Turn

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(eq=False)
class Contrast(Steering):
    """z + weight (log p - log p'), among the tokens that are at least `beta` times as likely as the likeliest."""

    name: str
    branch: Context | None  # None where the weight is always zero
    weight: float
    beta: float
    edits: Sequence[Edit] = ()  # for the branch's steps
    span: Span = field(init=False)  # the branch's latest step

    @classmethod
    def against(cls, prompt: Prompt, row: Row, name: str, weight: float, beta: float, *edits: Edit) -> "Contrast":
        return cls(name, row.open(prompt) if weight else None, weight, beta, edits)

    def prepare(self, step: Step) -> Flow[None]:
        if self.branch:
            self.span = yield from self.branch.span(step.row.tokens)
            for edit in self.edits:
                self.span.add(edit)
            step.branches.append(self.span)

    def contrast(self, step: Step) -> None:
        clean, weight = step.logits, self.weight_at(step)
        if weight:
            step.logits = self._contrasted(clean, weight)
            if step.uncut is not None:  # an earlier method has cut tokens
                step.uncut = self._contrasted(step.uncut, weight)
        if self.beta:
            step.uncut = step.logits if step.uncut is None else step.uncut
            step.logits = step.logits.masked_fill(clean < clean.max() + math.log(self.beta), -torch.inf)
        if step.trace is not None:
            step.trace[self.name] = {
                "weight": weight,
                "plausible": int(step.logits.isfinite().sum()),
                "changed": bool(step.logits.argmax() != clean.argmax()),
                **self.describe(step),
            }

    def weight_at(self, step: Step) -> float:
        return self.weight

    def describe(self, step: Step) -> dict[str, Any]:
        """More for the trace."""
        return {}

    def _contrasted(self, logits: Tensor, weight: float) -> Tensor:
        return logits + weight * (logits.log_softmax(-1) - self.span.logits[-1].log_softmax(-1))


def without_images(row: Row) -> Prompt:
    turns = [Turn(turn.role, [turn.text]) for turn in row.prompt.turns]
    return row.model.prompt(turns, row.prompt.album.detail)
