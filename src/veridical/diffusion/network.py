"""DynHD's networks and scores (arXiv 2603.16459). Time runs in the order of generation."""

import torch
from torch import Tensor, nn

HIDDEN = 256
EVIDENCE = 3


def _layers(inputs: int, middle: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, middle), nn.ReLU(), nn.Dropout(0.1), nn.Linear(middle, outputs))


class ReferenceGenerator(nn.Module):
    """Predicts, from the question, the evidence that a right answer would leave at each step."""

    def __init__(self, question_size: int, steps: int) -> None:
        super().__init__()
        projector = nn.Sequential(nn.Linear(question_size, HIDDEN), nn.LayerNorm(HIDDEN), nn.Dropout(0.3))
        self.projector = nn.Identity() if question_size == HIDDEN else projector
        self.question_encoder = _layers(HIDDEN, HIDDEN, HIDDEN)
        self.times = nn.Parameter(torch.randn(steps, HIDDEN))
        self.generator = _layers(2 * HIDDEN, HIDDEN, EVIDENCE)

    def forward(self, question_states: Tensor, live: Tensor) -> Tensor:
        times = stretch(self.times.expand(len(live), -1, -1), torch.full((len(live),), len(self.times)), live)
        question = self.question_encoder(self.projector(question_states))
        return self.generator(torch.cat([question[:, None].expand_as(times), times], -1))  # [rows, steps, 3]


class DeviationNetwork(nn.Module):
    """Reads the evidence, its reference and its velocity, and attends over time."""

    def __init__(self) -> None:
        super().__init__()
        self.step_encoder = _layers(3 * EVIDENCE, HIDDEN, HIDDEN).append(nn.ReLU())
        self.attention = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1))
        self.classifier = _layers(HIDDEN, HIDDEN // 2, 1)

    def forward(self, evidence: Tensor, reference: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        """The logit of "wrong", [rows], and each step's weight, [rows, steps]."""
        encoded = self.step_encoder(torch.cat([evidence, reference, velocity(evidence)], -1))
        weights = self.attention(encoded)[..., 0].masked_fill(~live, -torch.inf).softmax(-1)
        return self.classifier((weights[..., None] * encoded).sum(1))[:, 0], weights


def stretch(series: Tensor, steps: Tensor, live: Tensor) -> Tensor:
    """Resamples the first `steps` entries of each row of `series` to as many as that row of `live` has."""
    wanted, last = live.sum(1, keepdim=True), steps[:, None] - 1
    if live.shape == series.shape[:2] and bool((wanted == steps[:, None]).all()):
        return series
    position = (torch.arange(live.shape[1]) * last / (wanted - 1).clamp_min(1)).minimum(last)[..., None]
    below, above = (series.take_along_dim(index.long(), 1) for index in (position.floor(), position.ceil()))
    return torch.lerp(below, above, position.frac())


def velocity(evidence: Tensor) -> Tensor:
    return evidence.diff(dim=1, prepend=evidence[:, :1])


def path_score(evidence: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
    return (weights * (evidence - reference).abs().sum(-1)).sum(-1)


def rebound_score(evidence: Tensor, weights: Tensor) -> Tensor:
    return (weights * velocity(evidence).relu().square().sum(-1)).sum(-1)


class MovingHinge:
    """Pushes right answers' scores down, and wrong answers' above a margin that follows the right ones."""

    QUANTILE, MOMENTUM = 0.8, 0.9

    def __init__(self) -> None:
        self.margin: float | None = None

    def __call__(self, scores: Tensor, wrong: Tensor) -> Tensor:
        if not wrong.all():
            seen = float(scores.detach()[~wrong].quantile(self.QUANTILE))
            self.margin = seen if self.margin is None else self.MOMENTUM * self.margin + (1 - self.MOMENTUM) * seen
        return torch.where(wrong, ((self.margin or 0.0) - scores).relu(), scores).mean()
