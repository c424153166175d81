"""Attention by plain products, for the CPUs on which torch's fused kernel is the slower."""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from veridical.models.hardware import cpu_multiplies_bfloat16

_SHIFT = 40.0  # leaves room for a row's best score to lie between -30 and 34
_FAITHFUL_SUMS = (1e-30, 2**-9)


def fused_kernel_is_slow(like: Tensor) -> bool:
    """Without AMX it works in float32, and bfloat16 products are twice as fast."""
    in_bfloat16 = like.is_cpu and like.dtype == torch.bfloat16 and cpu_multiplies_bfloat16()
    return in_bfloat16 and not torch.cpu._is_amx_tile_supported()


def attend_by_products(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """[batch, heads, tokens, width] each. Several query heads may share a key head."""
    grouped = (query * scale).reshape(*key.shape[:2], -1, key.shape[3])
    weights = ((grouped @ key.mT).view(*query.shape[:3], -1) + mask).softmax(-1)
    return (weights.view(*grouped.shape[:3], -1) @ value).view(query.shape)


def attend_head_by_head(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """For a frozen tower. One head's scores stay in the processor's cache."""
    causal = options.get("is_causal") or getattr(module, "is_causal", True)
    if mask is not None or causal or not fused_kernel_is_slow(query) or query.shape[2] < 256:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    batch, heads, length, width = query.shape
    query, key = query * (options.get("scaling") or width**-0.5), key.contiguous()
    output, shift = query.new_empty(batch, length, heads, width), key.new_full([key.shape[2]], -_SHIFT)
    for row in range(batch):
        for head in range(heads):
            output[row, :, head] = _attend(query[row, head], key[row, head], value[row, head], shift)
    return output, None


def _attend(query: Tensor, key: Tensor, value: Tensor, shift: Tensor) -> Tensor:
    """oneDNN can end a product with a sigmoid, which far below zero is the exponential. That saves the softmax."""
    weights = torch.ops.mkldnn._linear_pointwise.default(query, key, shift, "sigmoid", [], "")
    sums = weights.sum(-1, keepdim=True)
    least, most = sums.aminmax()
    if _FAITHFUL_SUMS[0] < least and most < _FAITHFUL_SUMS[1]:
        return weights @ value / sums
    return (query @ key.T).softmax(-1) @ value
