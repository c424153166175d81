"""LLaDA (arXiv 2502.09992) is Llama without the causal mask, stored under other names."""

from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from veridical.diffusion.backbones.masked import MaskedBackbone
from veridical.diffusion.sampler import Sampler
from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights

BLOCK_NAMES = {
    "attn_norm": "input_layernorm",
    "q_proj": "self_attn.q_proj",
    "k_proj": "self_attn.k_proj",
    "v_proj": "self_attn.v_proj",
    "attn_out": "self_attn.o_proj",
    "ff_norm": "post_attention_layernorm",
    "ff_proj": "mlp.gate_proj",
    "up_proj": "mlp.up_proj",
    "ff_out": "mlp.down_proj",
}
OUTER_NAMES = {"wte": "model.embed_tokens", "ln_f": "model.norm", "ff_out": "lm_head"}

# LLaDA's code has switches that Llama lacks. The published checkpoints set them like this.
LLAMA_SWITCHES = {
    "block_type": "llama",
    "activation_type": "silu",
    "layer_norm_type": "rms",
    "layer_norm_with_affine": True,
    "rope": True,
    "alibi": False,
    "include_bias": False,
    "include_qkv_bias": False,
    "bias_for_layer_norm": False,
    "attention_layer_norm": False,
    "input_emb_norm": False,
    "scale_logits": False,
    "multi_query_attention": False,
    "block_group_size": 1,
}


class LLaDA(MaskedBackbone):
    default_sampler = Sampler(length=64, steps=64)


def load(name: str, config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> LLaDA:
    for switch, needed in LLAMA_SWITCHES.items():
        if (config.get(switch) or False) != needed:
            raise VeridicalError(
                f"'{name}' sets {switch} to {config.get(switch)}, and only {needed} is supported; "
                "use a dense checkpoint such as GSAI-ML/LLaDA-8B-Instruct."
            )
    llama = LlamaConfig(
        vocab_size=config.get("embedding_size") or config["vocab_size"],
        hidden_size=config["d_model"],
        intermediate_size=config.get("mlp_hidden_size") or config["mlp_ratio"] * config["d_model"],
        num_hidden_layers=config["n_layers"],
        num_attention_heads=config["n_heads"],
        num_key_value_heads=config.get("n_kv_heads") or config["n_heads"],
        max_position_embeddings=config["max_sequence_length"],
        rms_norm_eps=config["rms_norm_eps"],
        rope_parameters={"rope_type": "default", "rope_theta": config["rope_theta"]},
        tie_word_embeddings=config["weight_tying"],
        mask_token_id=config["mask_token_id"],
        is_causal=False,
        use_cache=False,
    )
    names = {rf"^model\.transformer\.{theirs}\.": f"{ours}." for theirs, ours in OUTER_NAMES.items()}
    for theirs, ours in BLOCK_NAMES.items():
        names[rf"^model\.transformer\.blocks\.(\d+)\.{theirs}\."] = rf"model.layers.\1.{ours}."
    model = load_weights(LlamaForCausalLM, name, config=llama, key_mapping=names, dtype=dtype, device_map=device)
    return LLaDA(model, PreTrainedTokenizerFast.from_pretrained(name))
