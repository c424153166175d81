from functools import cache

import pytest
import torch

from tests.diffusion import tiny
from veridical.diffusion import train
from veridical.diffusion.backbones import load_backbone
from veridical.diffusion.sampler import Sampler
from veridical.diffusion.signals import Signals
from veridical.diffusion.traces import Source, Trace, Traces


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The folder of a tiny random "llada", "dream", "bert" or "gemma"."""
    return cache(lambda family: getattr(tiny, f"write_{family}")(tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def backbone(checkpoint):
    return cache(lambda family: load_backbone(str(checkpoint(family)), "cpu", "float32"))


@pytest.fixture(scope="session")
def planted():
    """Traces of 3 to 5 steps. Wrong answers' entropy stalls, and their hidden states lean one way."""
    generator, count = torch.Generator().manual_seed(0), 160
    wrong, steps = torch.arange(count) % 2 == 1, 3 + torch.arange(count) % 3
    decay = torch.where(wrong, 0.85, 0.6)[:, None] ** torch.arange(5)
    entropy = (4 * decay[..., None] + torch.randn(count, 5, 4, generator=generator)).abs()
    states = torch.randn(count, 8, generator=generator) + 0.8 * wrong[:, None]
    signals = Signals(
        steps=steps,
        question_states=torch.randn(count, 8, generator=generator),
        entropy=entropy * (torch.arange(5) < steps[:, None])[..., None],
        kinds=torch.zeros(count, 5, 4, dtype=torch.uint8),
        revealed_at=torch.tensor([0, 1, 2, 2]).repeat(count, 1),
        log_probability=-torch.rand(count, 4, generator=generator),
        answer_length=torch.full((count,), 4),
        answer_states=states,
        unfiltered_states=states,
    )
    rows = [Trace(str(i), f"question {i}", "answer", bool(wrong[i]), {"topic": str(i // 8)}) for i in range(count)]
    return Traces(Source("planted", "0123", Sampler(length=4, steps=5)), rows, signals)


@pytest.fixture(scope="session")
def detector(planted):
    return train(planted, test_share=0.45)
