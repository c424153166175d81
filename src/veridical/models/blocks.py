"""One decoder layer, run over packed tokens with the engine's attention: the stock layer, or its lean twin."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, rms_norm, silu
from transformers import AttentionInterface

from veridical.models.adapters import LearningProjection
from veridical.models.packed import Projection, accelerated, with_attention

_ENGINE_ATTENTION = "veridical"
_LLAMA_SHAPED = {"llama", "mistral", "qwen2", "qwen3", "qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"}

Rotation = tuple[Tensor, Tensor]  # cosines and sines


class Packed(Protocol):
    """What the engine supplies to every layer of a pass."""

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        """[tokens, heads, width] and [tokens, 2 * kv heads, width] give [tokens, heads, width]."""

    def edit_mlp(self, layer: int, output: Tensor) -> Tensor:
        """[tokens, hidden], before it joins the residual stream."""


class StockBlock:
    def __init__(self, layer: Any, index: int, pack: bool, learning: bool = False) -> None:
        AttentionInterface.register(_ENGINE_ATTENTION, _hand_to_engine)
        self.index = index
        self.layer = accelerated(layer, pack=pack, learning=learning)
        self.layer.self_attn.config = with_attention(layer.self_attn.config, _ENGINE_ATTENTION)
        self.mlp = self.layer.mlp.forward

    @staticmethod
    def arrange(cos: Tensor, sin: Tensor) -> Rotation:
        return cos, sin

    def __call__(self, hidden: Tensor, rotation: Rotation, packed: Packed) -> Tensor:
        self.layer.mlp.forward = lambda x: packed.edit_mlp(self.index, self.mlp(x)[0])[None]
        try:
            return self.layer(hidden[None], attention_mask=None, position_embeddings=rotation, packed=packed)[0]
        finally:
            del self.layer.mlp.forward


def _hand_to_engine(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, packed: Packed, **_: Any
) -> tuple[Tensor, None]:
    key_value = torch.cat([key[0], value[0]]).transpose(0, 1)
    return packed.attend(module.layer_idx, query[0].transpose(0, 1), key_value, scaling)[None], None


class LeanBlock:
    """Llama's layer in a third of the torch calls, which are what one row's step mostly pays for."""

    def __init__(self, layer: Any, index: int, pack: bool, learning: bool = False) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.index = index
        self.width, self.scale = attention.head_dim, attention.scaling
        self.heads = attention.q_proj.out_features // self.width
        self.kv_heads = attention.k_proj.out_features // self.width
        self.epsilon = layer.input_layernorm.variance_epsilon
        self.attention_norm = layer.input_layernorm.weight.detach()
        self.mlp_norm = layer.post_attention_layernorm.weight.detach()
        self.head_norm = None
        if hasattr(attention, "q_norm"):
            norms = (attention.q_norm.weight.expand(self.heads, -1), attention.k_norm.weight.expand(self.kv_heads, -1))
            self.head_norm = torch.cat(norms).detach()
        adapted = LearningProjection if learning else Projection
        self.qkv = adapted(attention.q_proj, attention.k_proj, attention.v_proj, pack=pack).forward
        self.out = adapted(attention.o_proj, pack=pack).forward
        self.gate_up = Projection(mlp.gate_proj, mlp.up_proj, pack=pack).forward
        self.down = Projection(mlp.down_proj, pack=pack).forward

    @staticmethod
    def fits(layer: Any, config: Any, learning: bool = False) -> bool:
        """Quantised layers, others' adapters, and activations other than SiLU take the stock path."""
        parts = [part for name, part in layer.named_modules() if name.endswith("_proj")]
        plain = all(type(getattr(part, "base_layer", part) if learning else part) is torch.nn.Linear for part in parts)
        return config.model_type in _LLAMA_SHAPED and config.hidden_act == "silu" and plain

    @staticmethod
    def arrange(cos: Tensor, sin: Tensor) -> Rotation:
        """Folds the sign of `rotate_half` into the sines, so that rotating is a roll. [tokens, 1, width] each."""
        first, second = sin[0].chunk(2, dim=-1)
        return cos[0, :, None], torch.cat([-first, second], dim=-1)[:, None]

    def __call__(self, hidden: Tensor, rotation: Rotation, packed: Packed) -> Tensor:
        tokens = len(hidden)
        qkv = self.qkv(self._norm(hidden, self.attention_norm)).view(tokens, -1, self.width)
        query_key, value = qkv.split_with_sizes((self.heads + self.kv_heads, self.kv_heads), dim=1)
        if self.head_norm is not None:
            query_key = rms_norm(query_key, [self.width], None, self.epsilon) * self.head_norm
        query_key = torch.addcmul(query_key * rotation[0], query_key.roll(self.width // 2, -1), rotation[1])
        query, key = query_key.split_with_sizes((self.heads, self.kv_heads), dim=1)
        mixed = packed.attend(self.index, query, torch.cat([key, value], dim=1), self.scale)
        hidden = hidden + self.out(mixed.reshape(tokens, -1))
        gate, up = self.gate_up(self._norm(hidden, self.mlp_norm)).chunk(2, dim=-1)
        return hidden + packed.edit_mlp(self.index, self.down(silu(gate) * up))

    def _norm(self, hidden: Tensor, weight: Tensor) -> Tensor:
        if not (hidden.requires_grad and hidden.is_cpu):
            return rms_norm(hidden, weight.shape, weight, self.epsilon)
        # A CPU has a fused way back for LayerNorm only. Beside its negative a row has no mean, so the two agree.
        both = layer_norm(torch.cat([hidden, -hidden], dim=1), [2 * len(weight)], eps=self.epsilon)
        return both[:, : len(weight)] * weight
