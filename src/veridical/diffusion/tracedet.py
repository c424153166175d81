"""TraceDet (arXiv 2510.01274), the trained rival: a transformer that picks the telling steps of the entropy matrix."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, layer_norm

from veridical.diffusion.fitting import auroc, optimise, seeded
from veridical.diffusion.scorer import ROWS_AT_ONCE
from veridical.diffusion.signals import Signals
from veridical.diffusion.traces import Examples

TIME_FEATURES = 8
RATE = 2e-3  # its authors' 2e-4 leaves it undertrained on short traces
ALL_STEPS_WEIGHT, SPARSITY_WEIGHT = 0.2, 0.1


class TraceDet(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        width = length + TIME_FEATURES
        encoder_layer = nn.TransformerEncoderLayer(width, nhead=1, dim_feedforward=8, batch_first=True)
        decoder_layer = nn.TransformerDecoderLayer(width, nhead=1, dim_feedforward=32, batch_first=True)
        self.embedding = nn.Linear(length, length)
        self.encoder = nn.TransformerEncoder(encoder_layer, 3, enable_nested_tensor=False)
        self.selector = nn.TransformerDecoder(decoder_layer, 2)
        self.keep = nn.Linear(width, 1)
        self.classifier = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, signals: Signals) -> tuple[Tensor, Tensor, Tensor]:
        """The logits from the selected steps and from all steps, and each step's chance of being kept."""
        entropy, live = signals.entropy, signals.live
        assert entropy is not None
        angles = torch.arange(live.shape[1])[:, None] / torch.logspace(0, 3, TIME_FEATURES // 2)
        time = torch.cat([angles.sin(), angles.cos()], -1).expand(len(live), -1, -1)
        encoded = self.encoder(torch.cat([self.embedding(entropy), time], -1), src_key_padding_mask=~live)
        queries = _normalised(torch.cat([entropy, time], -1))
        selection = self.selector(queries, encoded, tgt_key_padding_mask=~live, memory_key_padding_mask=~live)
        keep = self.keep(selection)[..., 0].sigmoid() * live
        selected, everything = (
            self.classifier(_normalised((encoded * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)))[:, 0]
            for weights in (keep + 1e-8 * live, live)
        )
        return selected, everything, keep

    @torch.no_grad()
    def score(self, signals: Signals) -> Tensor:
        return torch.cat([self(signals[rows])[0] for rows in torch.arange(len(signals)).split(ROWS_AT_ONCE)])


def fit_tracedet(training: Examples, validation: Examples, seed: int = 0) -> TraceDet:
    def loss_of(rows: Tensor) -> Tensor:
        selected, everything, keep = network(training.signals[rows])
        wrong = training.wrong[rows].float()
        sparsity = keep.square().mean().sqrt()
        return _poly1(selected, wrong) + ALL_STEPS_WEIGHT * _poly1(everything, wrong) + SPARSITY_WEIGHT * sparsity

    def merit() -> float:
        return auroc(validation.wrong, network.score(validation.signals))

    assert training.signals.entropy is not None
    with seeded(seed):
        network = TraceDet(training.signals.entropy.shape[-1])
        rows = torch.arange(len(training.wrong))
        optimise(network, loss_of, rows, epochs=100, batch_size=64, rate=RATE, decay=0.1, merit=merit, patience=20)
    return network


def _normalised(features: Tensor) -> Tensor:
    return layer_norm(features, features.shape[-1:])


def _poly1(logits: Tensor, wrong: Tensor) -> Tensor:
    cross_entropy = binary_cross_entropy_with_logits(logits, wrong, reduction="none")
    return (cross_entropy + 1 - (-cross_entropy).exp()).mean()
