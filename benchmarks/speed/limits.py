"""The least time that a run's linear layers could take on this CPU. Attention and all else count as free."""

import timeit
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import nn

from veridical.models.hardware import choose_dtype
from veridical.models.packed import Projection, _PackedProduct


def hardware_limits():
    dtype, memory = choose_dtype("auto", torch.device("cpu")), torch.ones(2**28)
    layer, x = Projection(nn.Linear(3072, 3072, dtype=dtype), pack=True), torch.randn(1024, 3072, dtype=dtype)
    product, reading = (min(timeit.repeat(run, number=1, repeat=12)) for run in (lambda: layer(x), memory.sum))
    return {
        "threads": torch.get_num_threads(),
        "dtype": str(dtype),
        "GFLOP/s": round(2 * 1024 * 3072**2 / product / 1e9),
        "GB/s": round(memory.nbytes / reading / 1e9, 1),
    }


@contextmanager
def counting_products(limits):
    """Gives a list that gains each product's least seconds: its arithmetic, or reading its weights."""
    least, forward, backward = [], Projection.product, _PackedProduct.backward

    def count(layer, x):
        weights, rows = sum(weight.numel() for weight in layer.weights), x.numel() // x.shape[-1]
        least.append(weights * max(2 * rows / limits["GFLOP/s"], x.itemsize / limits["GB/s"]) / 1e9)

    def counted_forward(layer, x):
        count(layer, x)
        return forward(layer, x)

    def counted_backward(context, gradient):
        count(context.projection, gradient)
        return backward(context, gradient)

    with (
        patch.object(Projection, "product", counted_forward),
        patch.object(_PackedProduct, "backward", counted_backward),
    ):
        yield least
