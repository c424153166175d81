"""Tiny random checkpoints, laid out as the published ones are."""

import json
import zlib

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|mask|>"]
END, END_OF_TURN, MASK, VOCABULARY = 256, 258, 259, 264
TEMPLATE = "<|im_start|>{{ messages[0]['content'] }}<|im_end|>{% if add_generation_prompt %}<|im_start|>{% endif %}"
WIDTH, INNER, LAYERS = 32, 48, 2

LLADA_CONFIG = {
    "model_type": "llada",
    "architectures": ["LLaDAModelLM"],
    "auto_map": {"AutoConfig": "configuration_llada.LLaDAConfig", "AutoModel": "modeling_llada.LLaDAModelLM"},
    "block_type": "llama",
    "activation_type": "silu",
    "layer_norm_type": "rms",
    "block_group_size": 1,
    "multi_query_attention": None,
    **dict.fromkeys(["rope", "rope_full_precision", "layer_norm_with_affine"], True),
    **dict.fromkeys(["alibi", "include_bias", "include_qkv_bias", "bias_for_layer_norm", "scale_logits"], False),
    **dict.fromkeys(["attention_layer_norm", "input_emb_norm", "weight_tying", "flash_attention", "use_cache"], False),
    "d_model": WIDTH,
    "mlp_hidden_size": INNER,
    "n_layers": LAYERS,
    "n_heads": 4,
    "n_kv_heads": 4,
    "max_sequence_length": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "vocab_size": VOCABULARY,
    "embedding_size": VOCABULARY,
    "mask_token_id": MASK,
    "eos_token_id": END,
    "pad_token_id": END,
}
DREAM_CONFIG = {
    "model_type": "Dream",
    "architectures": ["DreamModel"],
    "auto_map": {"AutoConfig": "configuration_dream.DreamConfig", "AutoModel": "modeling_dream.DreamModel"},
    "hidden_act": "silu",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "max_window_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000000.0,
    "rope_scaling": None,
    "sliding_window": None,
    "use_sliding_window": False,
    "use_mrope": False,
    "use_cache": True,
    "tie_word_embeddings": False,
    "vocab_size": VOCABULARY,
    "mask_token_id": MASK,
    "bos_token_id": END,
    "eos_token_id": END,
    "pad_token_id": END,
}


def write_llada(folder):
    block = {f"{name}.weight": (WIDTH, WIDTH) for name in ("q_proj", "k_proj", "v_proj", "attn_out")}
    block |= {"ff_proj.weight": (INNER, WIDTH), "up_proj.weight": (INNER, WIDTH), "ff_out.weight": (WIDTH, INNER)}
    block |= {"attn_norm.weight": (WIDTH,), "ff_norm.weight": (WIDTH,)}
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "ff_out.weight": (VOCABULARY, WIDTH), "ln_f.weight": (WIDTH,)}
    shapes |= {f"blocks.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in block.items()}
    _write(folder, LLADA_CONFIG, {f"model.transformer.{name}": shape for name, shape in shapes.items()})
    byte_tokenizer(folder, "PreTrainedTokenizerFast")
    return folder


def write_dream(folder):
    block = {"self_attn.o_proj.weight": (WIDTH, WIDTH), "mlp.down_proj.weight": (WIDTH, INNER)}
    for name, size in {"q": WIDTH, "k": WIDTH // 2, "v": WIDTH // 2}.items():
        block |= {f"self_attn.{name}_proj.weight": (size, WIDTH), f"self_attn.{name}_proj.bias": (size,)}
    block |= {"mlp.gate_proj.weight": (INNER, WIDTH), "mlp.up_proj.weight": (INNER, WIDTH)}
    block |= {"input_layernorm.weight": (WIDTH,), "post_attention_layernorm.weight": (WIDTH,)}
    shapes = {f"model.layers.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in block.items()}
    shapes |= {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "lm_head.weight": (VOCABULARY, WIDTH)}
    _write(folder, DREAM_CONFIG, shapes | {"model.norm.weight": (WIDTH,)})
    sampling = {"alg": "origin", "alg_temp": None, "eps": 0.001, "steps": 512, "temperature": 0.0, "top_k": None}
    (folder / "generation_config.json").write_text(json.dumps(sampling | {"mask_token_id": MASK, "pad_token_id": END}))
    byte_tokenizer(folder, "DreamTokenizer", auto_map={"AutoTokenizer": ["tokenization_dream.DreamTokenizer", None]})
    return folder


def write_bert(folder):
    from transformers import BertConfig, BertForMaskedLM

    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS, "num_attention_heads": 4}
    config = BertConfig(vocab_size=VOCABULARY, max_position_embeddings=128, initializer_range=0.3, **sizes)
    BertForMaskedLM(config).save_pretrained(folder)
    byte_tokenizer(folder, "PreTrainedTokenizerFast", chat_template=None)
    return folder


def write_gemma(folder):
    from transformers import DiffusionGemmaConfig, DiffusionGemmaForBlockDiffusion

    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": 2, "num_key_value_heads": 2}
    experts = {"num_experts": 2, "top_k_experts": 1, "moe_intermediate_size": 16}
    text = {"vocab_size": VOCABULARY, "num_hidden_layers": LAYERS, "head_dim": 16, "global_head_dim": 16}
    config = DiffusionGemmaConfig(
        text_config=text | sizes | experts | {"eos_token_id": END, "pad_token_id": END},
        vision_config={"model_type": "gemma4_vision", "num_hidden_layers": 1, "position_embedding_size": 8, **sizes},
        canvas_length=8,
    )
    DiffusionGemmaForBlockDiffusion(config).save_pretrained(folder)
    byte_tokenizer(folder, "PreTrainedTokenizerFast")
    return folder


def byte_tokenizer(folder, tokenizer_class, **settings):
    """One token for each byte. Dream publishes a vocabulary and merges, the others a tokenizer.json."""
    from tokenizers import Tokenizer, decoders, models

    vocabulary = {symbol: index for index, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    if tokenizer_class == "DreamTokenizer":
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
        (folder / "merges.txt").write_text("#version: 0.2\n")
    else:
        tokenizer = Tokenizer(models.BPE(vocabulary, []))
        tokenizer.pre_tokenizer, tokenizer.decoder = ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        tokenizer.add_special_tokens(SPECIAL)
        tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": tokenizer_class,
        "added_tokens_decoder": {END + i: {"content": token, "special": True} for i, token in enumerate(SPECIAL)},
        "eos_token": SPECIAL[0],
        "pad_token": SPECIAL[0],
        "mask_token": SPECIAL[3],
        "chat_template": TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config | settings))


def _write(folder, config, shapes):
    # RandomState's stream is frozen, so the expected logits hold under every release of numpy and torch.
    weights = {
        name: torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.3, shape)).float()
        + (len(shape) == 1 and name.endswith("weight"))
        for name, shape in shapes.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
