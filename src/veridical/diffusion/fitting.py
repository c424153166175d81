"""The training loop and the logistic regression that the detector and its rivals share."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from veridical import stats

STRENGTHS = (0.001, 0.01, 0.1, 1.0)  # scikit-learn's C


def auroc(wrong: Tensor, scores: Tensor) -> float:
    return stats.auroc(wrong.numpy(), scores.numpy())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Training repeats exactly, and leaves the caller's random stream alone."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        yield


def optimise(
    network: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    rows: Tensor,
    *,
    epochs: int,
    batch_size: int,
    rate: float,
    decay: float,
    merit: Callable[[], float] | None = None,
    patience: int | None = None,
) -> None:
    """AdamW over batches of `rows`. Keeps the epoch of highest `merit`, or else the last."""
    optimiser = torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=decay, fused=True)
    best, best_epoch, best_state = -1.0, 0, None
    for epoch in range(epochs):
        network.train()
        for batch in rows[torch.randperm(len(rows))].split(batch_size):
            optimiser.zero_grad()
            loss_of(batch).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            if merit and (reached := merit()) > best:
                best, best_epoch, best_state = reached, epoch, copy.deepcopy(network.state_dict())
        if epoch - best_epoch == patience:
            break
    if best_state:
        network.load_state_dict(best_state)


def regression(features: Tensor, wrong: Tensor, strength: float) -> nn.Linear:
    """A logistic regression on standardised features, as one layer that takes raw ones."""
    mean, spread = features.mean(0), features.std(0)
    spread = spread.where(spread > 1e-6, 1.0)
    fitted = LogisticRegression(C=strength, max_iter=1000).fit(((features - mean) / spread).numpy(), wrong.numpy())
    weight = torch.tensor(fitted.coef_).float() / spread
    layer = nn.Linear(len(mean), 1).requires_grad_(False)
    layer.load_state_dict({"weight": weight, "bias": torch.tensor(fitted.intercept_) - weight @ mean})
    return layer


def tuned_regression(features: Tensor, wrong: Tensor, held_out: Tensor, held_out_wrong: Tensor) -> nn.Linear:
    layers = (regression(features, wrong, strength) for strength in STRENGTHS)
    return max(layers, key=lambda layer: auroc(held_out_wrong, layer(held_out)[:, 0]))
