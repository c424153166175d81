"""From signals to a calibrated risk: DynHD, and beside it a probe of the answer's hidden states."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.network import DeviationNetwork, ReferenceGenerator
from veridical.diffusion.signals import Signals

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Form:
    """Which parts a detector has."""

    token_filter: str = "lenient"  # or "paper", or "none"
    reference: bool = True
    regularisers: bool = True
    answer_states: bool = True


FORMS = {"full": Form(), "paper": Form(token_filter="paper", answer_states=False)}


@dataclass(frozen=True)
class Reading:
    """How the detector saw some answers."""

    votes: Tensor  # [rows, 1 or 2]: the logit of DynHD, then of the probe
    evidence: Tensor  # [rows, steps, 3]
    reference: Tensor  # [rows, steps, 3]
    weights: Tensor  # [rows, steps]


class Scorer(nn.Module):
    def __init__(self, form: Form, hidden_size: int, steps: int) -> None:
        super().__init__()
        self.form, self.hidden_size, self.steps = form, hidden_size, steps
        self.generator = ReferenceGenerator(hidden_size, steps) if form.reference else None
        self.deviation = DeviationNetwork()
        self.probe = nn.Linear(hidden_size, 1) if form.answer_states else None
        self.calibration = nn.Linear(1 + form.answer_states, 1)

    @torch.no_grad()
    def risk(self, signals: Signals) -> Tensor:
        # In float32 the surest risks would all round to 1, and lose their order.
        return self.calibration(self.votes(signals))[:, 0].double().sigmoid()

    def votes(self, signals: Signals) -> Tensor:
        return torch.cat([self.read(signals[rows]).votes for rows in torch.arange(len(signals)).split(ROWS_AT_ONCE)])

    @torch.no_grad()
    def read(self, signals: Signals) -> Reading:
        evidence, reference = evidence_of(signals, self.form.token_filter), self.reference(signals)
        logit, weights = self.deviation(evidence, reference, signals.live)
        votes = [logit] if self.probe is None else [logit, self.probe(self.answer_states(signals))[:, 0]]
        return Reading(torch.stack(votes, 1), evidence, reference, weights)

    @torch.no_grad()
    def reference(self, signals: Signals) -> Tensor:
        if self.generator is None:
            return torch.zeros(*signals.live.shape, 3)
        pieces = zip(signals.question_states.split(ROWS_AT_ONCE), signals.live.split(ROWS_AT_ONCE), strict=True)
        return torch.cat([self.generator(*piece) for piece in pieces])

    def answer_states(self, signals: Signals) -> Tensor:
        states = signals.unfiltered_states if self.form.token_filter == "none" else signals.answer_states
        assert states is not None
        return states
