"""Dynamic Logits Calibration (Chen et al., 2025): tokens that match the image better than the recent text gain."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.engine.spans import Flow, Work
from veridical.methods.settings import settings
from veridical.models.scorer import DEFAULT_SCORER, Scorer

Array = NDArray[np.float64]

# The scores of a few unrelated words show how far this scorer's cosines spread on this image.
_YARDSTICK = "the a of is and with on small old green many river music walking wooden animal food city".split()  # noqa: SIM905
# How far a score that was not computed may lie from its guess, in those words' standard deviations.
_ALONE_REACH = 2.5
_JOINED_REACH = 1.25
_BASELINES = np.linspace(-1.0, 7.0, 5)  # a stretch of caption scores above those words
_NEGLIGIBLE_ODDS = 2e-3
_SCORES_IN_A_TRACE = 5


@settings
class DLC(Method):
    name = "dlc"
    presets = {"paper": {"scorer": "google/siglip-so400m-patch14-384"}}  # noqa: RUF012
    ranges = {"alpha": (0.5, 8.0), "window": (2, 16), "top_k": (5, 50)}  # noqa: RUF012

    alpha: NonNegativeFloat = 3.0
    window: PositiveInt = 8
    top_k: PositiveInt = 50
    warm_up: NonNegativeInt = 3
    scorer: str = DEFAULT_SCORER
    adaptive: bool = True  # False leaves out the factor (1 - B)^2, as the paper's ablation does

    def start(self, row: Row) -> Flow[Steering]:
        row.need_image(self.name)
        scorer = row.model.companion(Scorer, self.scorer)
        calibration = Calibration(self, scorer, row.model.decode)
        yield from calibration.look_at([photo.image for photo in row.photos])
        return calibration

    def calibrated(self, logits: Array, scores: Array, baseline: float | Array) -> Array:
        advantage = (scores - baseline) / (1 - baseline + 1e-6)
        strength = self.alpha * (1 - baseline) ** 2 if self.adaptive else self.alpha
        return logits * np.exp(np.sign(logits) * strength / (1 + np.exp(-advantage)))


class Calibration(Steering):
    """DLC for one image. Scoring is the whole cost, so it scores in rounds, and only what can still matter."""

    def __init__(self, method: DLC, scorer: Scorer, decode: Callable[[Sequence[int]], str]) -> None:
        self.method, self.scorer, self.decode = method, scorer, decode

    def look_at(self, images: Sequence[Image]) -> Flow[None]:
        self.image = torch.stack((yield Work(self.scorer.embed_images, images))).mean(0)
        yardstick = yield from self._score(_YARDSTICK)
        self.usual, self.spread = yardstick.mean(), yardstick.std()

    def rescale(self, step: Step) -> Flow[None]:
        row = step.row
        noise = row.noise(step.logits) if step.decisive else None
        temperature = 0.0 if step.decisive else row.options.sampling.temperature or 1.0
        step.logits = yield from self.apply(row.tokens, step.logits, temperature, noise, step.trace)

    def apply(
        self,
        tokens: list[int],
        logits: Tensor,
        temperature: float,
        noise: Tensor | None = None,
        trace: dict[str, Any] | None = None,
    ) -> Flow[Tensor]:
        """The calibrated logits: right about the largest of them plus `noise`, and about the odds at `temperature`."""
        method = self.method
        if len(tokens) < method.warm_up or method.alpha == 0:
            return logits
        values, ids = logits.topk(min(method.top_k, len(logits)))
        ids = ids[values.isfinite()]
        top, candidates = logits[ids].cpu().double().numpy(), ids.tolist()
        lift, outsider = np.zeros(len(top)), -math.inf
        if noise is not None:
            lift = noise[ids].cpu().double().numpy()
            outsider = float((logits + noise).index_fill(0, ids, -math.inf).max())
        slack = -temperature * math.log(_NEGLIGIBLE_ODDS)

        context = tokens[-method.window :]
        reach = np.array([[_ALONE_REACH], [_JOINED_REACH]]) * self.spread * np.ones(len(top))
        baselines = np.clip(self.usual + _BASELINES[:, None] * self.spread, -1, 1)
        scores = np.array([[self.usual], [baselines.mean()]]) * np.ones(len(top))  # alone, and after the context
        baseline = None

        def contenders(among: NDArray[np.intp]) -> tuple[NDArray[np.intp], bool]:
            """Those that may come within `slack` of the lead, and whether the outcome is still open."""
            middle, give = scores[:, among].mean(0), reach[:, among].mean(0)
            low, high = (method.calibrated(top[among], middle + way * give, baselines) + lift[among] for way in (-1, 1))
            lead = low.max(1, keepdims=True)
            left = among[(high >= lead - slack).any(0)]
            return left, len(left) > 1 or bool(lead.min() < outsider)

        left, undecided = contenders(np.arange(len(top)))
        for kind, before in enumerate(([], context)):
            if undecided:
                scores[kind, left] = yield from self._score([self.decode([*before, candidates[i]]) for i in left])
                reach[kind, left] = 0
                left, undecided = contenders(left)
        if undecided:
            baseline = yield from self._baseline(tokens)
        calibrated = method.calibrated(top, scores.mean(0), baselines.mean() if baseline is None else baseline)
        if not temperature:  # a guessed score must not overturn what the bounds settled
            out = np.setdiff1d(np.arange(len(top)), left, assume_unique=True)
            calibrated[out] = np.minimum(calibrated[out], (calibrated + lift)[left].max() - lift[out] - 1e-3)
        if trace is not None:
            trace[method.name] = yield from self._describe(tokens, candidates, top, reach[1] == 0)
        return logits.index_put((ids,), torch.from_numpy(calibrated).to(logits.dtype).to(logits.device))

    def _score(self, texts: Sequence[str]) -> Flow[Array]:
        vectors = yield Work(self.scorer.embed_texts, [text.strip() for text in texts])
        return (torch.stack(vectors) @ self.image).double().numpy()

    def _baseline(self, tokens: list[int]) -> Flow[float]:
        window = self.method.window
        ends = range(max(self.method.warm_up, len(tokens) - window + 1), len(tokens) + 1)
        return float((yield from self._score([self.decode(tokens[max(0, end - window) : end]) for end in ends])).mean())

    def _describe(
        self, tokens: list[int], candidates: list[int], logits: Array, scored: NDArray[np.bool_]
    ) -> Flow[dict[str, Any]]:
        shown = [index for index in range(len(candidates)) if index < _SCORES_IN_A_TRACE or scored[index]]
        baseline = yield from self._baseline(tokens)
        alone = yield from self._score([self.decode([candidates[i]]) for i in shown])
        joined = yield from self._score([self.decode([*tokens[-self.method.window :], candidates[i]]) for i in shown])
        calibrated = self.method.calibrated(logits[shown], (alone + joined) / 2, baseline)
        rows: list[dict[str, Any]] = [
            {"token": self.decode([token]), "id": token, "logit": float(logit)}
            for token, logit in zip(candidates, logits, strict=True)
        ]
        for index, *numbers in zip(shown, alone.tolist(), joined.tolist(), calibrated.tolist(), strict=True):
            rows[index].update(zip(("alone", "in_context", "calibrated"), numbers, strict=True))
        return {"baseline": baseline, "candidates": rows}
