"""Faster, frozen twins of torch modules. They share the original's weights and never change it."""

import copy
from collections.abc import Sequence
from functools import cache, cached_property, reduce
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from veridical.models.attention import attend_head_by_head
from veridical.models.hardware import cpu_multiplies_bfloat16, free_memory

M = TypeVar("M", bound=nn.Module)

_USUAL_ROWS = 64  # the layout that oneDNN picks for this many rows is also its best for one
_HEAD_BY_HEAD = "veridical_head_by_head"


class Projection(nn.Module):
    """Linear layers that share an input, as one product. On x86 CPUs its weights are laid out once for oneDNN."""

    def __init__(self, *parts: nn.Linear, pack: bool) -> None:
        super().__init__()
        self.weights = [part.weight.detach() for part in parts]
        self.biases = [None if part.bias is None else part.bias.detach() for part in parts]
        self.weight, self.bias = self.weights[0], self.biases[0]  # stock code reads a layer's dtype here
        self.pack = pack
        self.gelu = False

    def forward(self, x: Tensor) -> Tensor:
        if not self.pack:
            outputs = [nn.functional.linear(x, w, b) for w, b in zip(self.weights, self.biases, strict=True)]
            return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)
        return _PackedProduct.apply(x, self) if x.requires_grad else self.product(x)

    def product(self, x: Tensor) -> Tensor:
        after: tuple[str, list[float], str] = ("gelu", [], "tanh") if self.gelu else ("none", [], "")
        return torch.ops.mkldnn._linear_pointwise.default(x, self.packed, self.joined_bias, *after)

    def product_back(self, gradient: Tensor) -> Tensor:
        """Only training, with its many tokens, is worth another copy of the weights."""
        rows = gradient.view(-1, gradient.shape[-1])
        if len(rows) > _USUAL_ROWS:
            return torch.ops.mkldnn._linear_pointwise.default(gradient, self.packed_transpose, None, "none", [], "")
        if len(rows) == 1:
            return self._mix_weights(rows).view(*gradient.shape[:-1], -1)
        result, sizes = gradient.new_zeros(*gradient.shape[:-1], self.weight.shape[1]), rows.abs().amax(1)
        if count := int(sizes.count_nonzero()):  # a token with no objective has no gradient
            # oneDNN builds and keeps a kernel for each number of rows.
            live = sizes.topk(count if count <= 2 else min(count + -count % 6, len(rows))).indices
            result.view(len(rows), -1).index_copy_(0, live, self._mix_weights(rows.index_select(0, live)))
        return result

    def _mix_weights(self, rows: Tensor) -> Tensor:
        """rows @ weights. For a row or two, sums of the weights' own rows are faster than a product."""
        if len(rows) == 2:
            return torch.cat([*map(self._mix_weights, rows.split(1))])
        parts = zip(self.weights, rows.split_with_sizes([len(weight) for weight in self.weights], dim=1), strict=True)
        if len(rows) > 1:
            return reduce(torch.add, (share @ weight for weight, share in parts))
        threads = torch.get_num_threads()
        sums = [
            torch.embedding_bag(weight, *_bags(len(weight), threads), per_sample_weights=share[0])[0]
            for weight, share in parts
        ]
        return torch.cat(sums).sum(0, keepdim=True)

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(torch.cat(self.weights), _USUAL_ROWS)

    @cached_property
    def packed_transpose(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(torch.cat(self.weights).T.contiguous(), _USUAL_ROWS)

    @cached_property
    def joined_bias(self) -> Tensor | None:
        if all(bias is None for bias in self.biases):
            return None
        pairs = zip(self.weights, self.biases, strict=True)
        return torch.cat([weight.new_zeros(len(weight)) if bias is None else bias for weight, bias in pairs])


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, projection: Projection) -> Tensor:
        if projection.gelu:
            raise NotImplementedError("A product with a fused activation has no gradient.")
        ctx.projection = projection
        return projection.product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.projection.product_back(gradient.contiguous()), None


@cache
def _bags(rows: int, threads: int) -> tuple[Tensor, Tensor]:
    """Every row's index, and where each thread's part of them begins."""
    return torch.arange(rows), torch.arange(threads) * rows // threads


def worth_packing(module: nn.Module) -> bool:
    """Packing copies the weights, so it needs room as well as a CPU that gains from it."""
    weights: Sequence[Tensor] = list(module.parameters())
    largest = max(weights, key=Tensor.numel)  # a model may keep a few small ones in float32
    device, dtype = largest.device, largest.dtype
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx2_supported()
        and (dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_multiplies_bfloat16()))
        and 3 * sum(weight.nbytes for weight in weights) < free_memory(device)
    )


def accelerated(module: M, *, pack: bool | None = None, learning: bool = False) -> M:
    """A twin of `module`, which may be rearranged freely. It is frozen, but for an adapter that is `learning`."""
    if learning and isinstance(module, nn.ModuleDict):  # peft keeps its matrices and its dropout in these
        return module
    if pack is None:
        pack = worth_packing(module)
    if pack and type(module) is nn.Linear:
        return Projection(module, pack=True)  # type: ignore[arg-type, return-value]
    if isinstance(module, nn.MultiheadAttention):  # it reads its own weights, and is far slower with frozen ones
        return module
    twin: Any = copy.copy(module)
    twin.training = False
    # Its own hooks and buffers: transformers installs hooks on a model's first call.
    vars(twin).update({name: copy.copy(part) for name, part in vars(module).items() if isinstance(part, dict | set)})
    twin._parameters = {name: _frozen(weight) for name, weight in module._parameters.items()}
    twin._modules = {
        name: None if child is None else accelerated(child, pack=pack, learning=learning)
        for name, child in module._modules.items()
    }
    if pack:
        _tune_encoder(twin)
    return twin


def with_attention(config: Any, implementation: str) -> Any:
    config = copy.copy(config)
    config._attn_implementation_internal = implementation
    return config


def _frozen(weight: nn.Parameter | None) -> nn.Parameter | None:
    return nn.Parameter(weight.data, requires_grad=False) if weight is not None and weight.requires_grad else weight


def _tune_encoder(twin: Any) -> None:
    """Speeds up the CLIP-shaped blocks that vision towers and scorers are made of."""
    children = twin._modules
    if isinstance(children.get("fc1"), Projection) and type(children.get("activation_fn")).__name__ == "GELUTanh":
        twin.fc1.gelu, twin.activation_fn = True, nn.Identity()
    if isinstance(children.get("patch_embedding"), nn.Conv2d):
        # Otherwise the tokens come out transposed in memory, and each layer copies them twice.
        twin.patch_embedding.register_forward_hook(lambda _, __, out: out.contiguous(memory_format=torch.channels_last))
    uses_sdpa = getattr(getattr(twin, "config", None), "_attn_implementation", None) == "sdpa"
    if "out_proj" in children and uses_sdpa:
        AttentionInterface.register(_HEAD_BY_HEAD, attend_head_by_head)
        twin.config = with_attention(twin.config, _HEAD_BY_HEAD)
