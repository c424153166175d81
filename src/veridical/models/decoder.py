"""A language model taken apart, so that a pass can carry any tokens and start from any layer."""

import copy
from typing import Any

import torch
from torch import Tensor

from veridical.errors import VeridicalError
from veridical.models.blocks import LeanBlock, Rotation, StockBlock
from veridical.models.packed import accelerated

# Decoders whose masks are all described by `windows`, and whose state is keys and values alone.
KNOWN_DECODERS = {
    *("llama", "mistral", "qwen2", "qwen3", "gemma3_text", "phi3", "phi4_multimodal"),
    *("qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"),
}


def check_decoder(model_type: str, config: Any) -> None:
    kinds = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if getattr(config, "is_encoder_decoder", False):
        fault = "is an encoder-decoder"
    elif kinds:
        fault = f"has recurrent or other unusual layers ({', '.join(sorted(kinds))})"
    elif config.model_type not in KNOWN_DECODERS or getattr(config, "use_bidirectional_attention", False):
        fault = "is not one whose attention Veridical knows"
    else:
        return
    raise VeridicalError(
        f"Cannot run this {model_type} model: its language model, {config.model_type}, {fault}. "
        "Choose one built on Llama, Mistral, Qwen, Gemma 3 or Phi."
    )


class Decoder:
    def __init__(
        self, stock: Any, head: torch.nn.Module, *, pack: bool, lean: bool = True, learning: bool = False
    ) -> None:
        config = stock.config
        self.heads: int = config.num_attention_heads
        self.kv_heads: int = config.num_key_value_heads
        self.head_width: int = stock.layers[0].self_attn.head_dim
        self.context_limit: int = config.max_position_embeddings
        self.embed = accelerated(stock.embed_tokens)
        self.device: torch.device = self.embed.weight.device
        self.dtype: torch.dtype = self.embed.weight.dtype
        # Keys with a bias, as Qwen2's, can lift all of a head's scores so high that 16 bits lose their differences.
        biased = any("k_proj" in name and name.endswith("bias") for name, _ in stock.layers[0].named_parameters())
        self.score_dtype = torch.float32 if biased else self.dtype
        self._norm = accelerated(stock.norm)
        self._head = accelerated(head, pack=pack)

        lean = lean and all(LeanBlock.fits(layer, config, learning) for layer in stock.layers)
        self._block = LeanBlock if lean else StockBlock
        self.blocks = [self._block(layer, index, pack, learning) for index, layer in enumerate(stock.layers)]

        window = getattr(config, "sliding_window", None)
        every_layer = "sliding_attention" if window else "full_attention"
        self._kinds: list[str] = getattr(config, "layer_types", None) or [every_layer] * len(self.blocks)
        self.windows: list[int | None] = [window if kind == "sliding_attention" else None for kind in self._kinds]

        self._rotary = copy.deepcopy(stock.rotary_emb)  # it rewrites its own buffers
        rope = config.rope_parameters
        # LongRoPE gives a sequence other frequencies, from its first token on, once it is longer than this.
        self.long_after: int | None = None
        if rope.get("rope_type") == "longrope":
            self.long_after = rope["original_max_position_embeddings"]

    def is_long(self, length: int) -> bool:
        return self.long_after is not None and length > self.long_after

    def rotations(self, positions: Tensor, long: bool) -> list[Rotation]:
        """Each layer's rotary tables for `positions` [axes, tokens]."""
        like, tokens = self.embed.weight, positions.shape[1]
        if long and self.long_after:  # the stock module chooses by the largest position that it sees
            positions = torch.nn.functional.pad(positions, (0, 1), value=self.long_after)
        if len(positions) > 1:
            positions = positions[:, None]
        if isinstance(self._rotary.rope_type, dict):
            tables = {kind: self._rotary(like, positions, kind) for kind in set(self._kinds)}
        else:
            tables = dict.fromkeys(self._kinds, self._rotary(like, positions))
        arranged = {kind: self._block.arrange(cos[:, :tokens], sin[:, :tokens]) for kind, (cos, sin) in tables.items()}
        return [arranged[kind] for kind in self._kinds]

    def logits(self, hidden: Tensor) -> Tensor:
        return self._head(self._norm(hidden)).float()
