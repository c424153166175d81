"""Causal Route Gating (Cheng et al., 2026): heads whose image and text routes disagree get their text route damped."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from veridical.engine.edits import Edit, Keys
from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.engine.spans import Flow, Span
from veridical.errors import VeridicalError
from veridical.methods.settings import settings

Array = NDArray[np.float32]

_GATE_RANGES = {"A": (0.5, 1.0), "B": (0.0, 0.5)}
_CLIP = 1e-6
_TUNED_LAYERS = (8 / 32, 19 / 32)  # LLaVA-1.5-7B's, as shares of its depth

_TASKS = (
    "pope-random",
    "pope-popular",
    "pope-adversarial",
    "mme",
    "chair",
    "mmhal",
    "amber-generative",
    "amber-yes-no",
)
_PAPER = {  # first and last layer, then k and gamma for each task that the paper ran
    "llava-1.5-7b": (8, 19, [(7, 0.6), (11, 0.5), (9, 0.5), (12, 0.5), (11, 0.7), (8, 0.5), (9, 0.6), (10, 0.7)]),
    "qwen-vl-chat": (10, 24, [(10, 0.4), (8, 0.7), (12, 0.5), (10, 0.4), (8, 0.6), (9, 0.6)]),
    "qwen2.5-vl-7b": (9, 17, [(10, 0.4), (9, 0.6), (11, 0.5)]),
}


@dataclass(frozen=True, eq=False)
class RouteGates(Edit):
    """Scales what each head takes from the image's keys and from all others, after one joint softmax."""

    gates: Tensor  # [rows, layers, heads, 2]: the image route, the text route
    read_share: bool = False

    def weights(self, layer: int, weights: Tensor, keys: Keys) -> Tensor:
        if self.read_share:
            keys.readings["image_share", layer] = (weights.detach() * keys.is_image).sum(-1)
        image, text = self.gates[:, layer - self.layers.start].chunk(2, dim=-1)
        return weights * torch.where(keys.is_image, image, text)


@settings
class CRG(Method):
    name = "crg"
    presets = {  # noqa: RUF012
        f"{model}/{task}": {"first_layer": first, "last_layer": last, "k": k, "gamma": gamma, "lead": None}
        for model, (first, last, rows) in _PAPER.items()
        for task, (k, gamma) in zip(_TASKS, rows, strict=False)
    }
    ranges = {"k": (2, 16), "gamma": (0.2, 1.0)}  # noqa: RUF012

    k: NonNegativeInt = 11
    gamma: PositiveFloat = 0.5
    first_layer: NonNegativeInt | None = None
    last_layer: NonNegativeInt | None = None  # inclusive
    sets: Literal["AB", "A", "B"] = "AB"
    rank: Literal["vri", "attention"] = "vri"
    per_layer: bool = False  # k heads of each set in each layer, rather than in all
    keys: Literal["gated", "ungated"] = "gated"  # which pass leaves its keys and values in the cache
    score: Literal["auto", "token", "yes_no"] = "auto"  # auto: the margin where an answer opens with yes or no
    lead: PositiveFloat | None = 1.0  # logits ahead of the runner-up, at which a token is let through ungated

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        return self

    def layers(self, depth: int) -> range:
        first = round(_TUNED_LAYERS[0] * depth) if self.first_layer is None else self.first_layer
        last = min(round(_TUNED_LAYERS[1] * depth), depth - 1) if self.last_layer is None else self.last_layer
        if not first <= last < depth:
            raise VeridicalError(
                f"crg would gate layers {first} to {last} of a model with layers 0 to {depth - 1}; "
                "set crg.first_layer and crg.last_layer."
            )
        return range(first, last + 1)

    def prepare(self, step: Step) -> Flow[None]:
        if self.k == 0:
            return
        decoder = step.row.model.decoder
        layers = self.layers(len(decoder.blocks))
        read_share = step.trace is not None or self.rank == "attention"
        probe, effects = yield from self.estimate(step.row, step.span, layers, read_share)
        if self.lets_through(step.row, probe.logits[-1]):
            step.span, step.ran = probe, True
            if step.trace is not None:
                step.trace[self.name] = []
            return
        image, text = effects[..., 0], effects[..., 1]  # [layers, heads]
        vri = np.abs(image) / (np.abs(image) + np.abs(text) + 1e-8)
        share = vri
        if read_share:
            share = torch.stack([probe.readings["image_share", layer] for layer in layers]).cpu().numpy()
        chosen = self.choose(image, text, share if self.rank == "attention" else vri)

        gates = np.ones_like(effects)
        for _, layer, head, gate in chosen:
            gates[layer, head, 1] = gate
        step.span.add(RouteGates(layers, torch.from_numpy(gates)[None].to(decoder.device)))
        step.span.resume, step.span.keep = probe.saved, self.keys == "gated"
        if step.trace is not None:
            step.trace[self.name] = [
                {"layer": layers[layer], "head": head, "set": name, "gate": gate}
                | {"vri": float(vri[layer, head]), "attention_share": float(share[layer, head])}
                for name, layer, head, gate in chosen
            ]

    def estimate(self, row: Row, span: Span, layers: range, read_share: bool = False) -> Flow[tuple[Span, Array]]:
        """Each route's effect on the score, [layers, heads, 2]: to first order, the gradient of its open gate."""
        decoder = row.model.decoder
        gates = torch.ones(1, len(layers), decoder.heads, 2, device=decoder.device, requires_grad=True)
        gates.grad = torch.zeros_like(gates)
        probe = replace(
            span,
            edits=(*span.edits, RouteGates(layers, gates, read_share)),
            objective=lambda logits: self.decision_score(row, logits[-1]),
            save_at=layers.start,
        )
        yield [probe]
        return probe, gates.grad[0].cpu().numpy()

    def lets_through(self, row: Row, logits: Tensor) -> bool:
        """Gates hardly ever overturn a clear greedy choice. Wherever more than the winner may matter, all is gated."""
        greedy_alone = len(row.options.methods) == 1 and not (row.options.sampling.temperature or row.options.grammar)
        exact = row.model.decoder.dtype == torch.float32 or row.model.repetition_penalty != 1
        if self.lead is None or exact or not greedy_alone or not row.tokens:
            return False
        first, second = logits.topk(2).values.tolist()
        return first - second > self.lead

    def decision_score(self, row: Row, logits: Tensor) -> Tensor | None:
        if self.lets_through(row, logits):
            return None
        token = row.pick(logits.detach())
        if not row.tokens and self.score != "token":
            yes, no = row.model.yes_no_tokens
            if self.score == "yes_no" or token in yes or token in no:
                return row.model.yes_margin(logits)
        return logits.log_softmax(-1)[token]

    def choose(self, image: Array, text: Array, order: Array) -> list[tuple[str, int, int, float]]:
        """The set, layer, head and text gate of each gated head. The lower its `order`, the harder it is gated."""
        conflicts = {"A": (image > 0) & (text < 0), "B": (image < 0) & (text > 0)}
        chosen: list[tuple[str, int, int, float]] = []
        for name in self.sets:
            low, high = _GATE_RANGES[name]
            heads: Any = np.argwhere(conflicts[name])[np.argsort(order[conflicts[name]], kind="stable")]
            for pool in [heads[heads[:, 0] == layer] for layer in range(len(order))] if self.per_layer else [heads]:
                pool = pool[: self.k].tolist()
                for rank, (layer, head) in enumerate(pool):
                    rise = min(max((rank / (len(pool) - 1)) ** self.gamma, _CLIP), 1 - _CLIP) if len(pool) > 1 else 0
                    chosen.append((name, layer, head, low + (high - low) * rise))
        return chosen
