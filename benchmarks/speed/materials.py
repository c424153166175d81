"""What the benchmark makes for itself: large photos, and random models of the measured one's shape for the peers."""

import subprocess

import numpy as np
import torch
import transformers as tf
from PIL import Image

from veridical.models.checkpoints import quietly


def phone_photos(photos, folder):
    """Twelve megapixels, with a sensor's grain, so that they cost as much to decode."""
    folder.mkdir(parents=True, exist_ok=True)
    grain = np.random.default_rng(0).integers(-4, 5, (3000, 4000, 1), np.int16)
    for photo in photos:
        if not (folder / photo.name).exists():
            large = np.asarray(Image.open(photo).convert("RGB").resize((4000, 3000)))
            Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(folder / photo.name, quality=92)
    return [folder / photo.name for photo in photos]


def random_llava(like, folder):
    """The same decoder and tower, on 224 pixels and so 196 image tokens. It never ends an answer."""
    if not folder.exists():
        source, stock = tf.AutoConfig.from_pretrained(like), tf.AutoProcessor.from_pretrained(like)
        vision = tf.CLIPVisionConfig(image_size=224, patch_size=16)
        config = tf.LlavaConfig(
            vision_config=vision, text_config=source.text_config, image_token_index=source.image_token_id
        )
        model = tf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
        model.lm_head.weight.data[list(stock.tokenizer.added_tokens_decoder)] = 0
        options = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = tf.LlavaProcessor(
            tf.CLIPImageProcessor(), stock.tokenizer, chat_template=stock.chat_template, **options
        )
        with quietly():
            model.save_pretrained(folder)
            processor.save_pretrained(folder)
    return folder


def random_ggufs(like, folder):
    """The decoder for llama.cpp, in bfloat16 and in eight bits."""
    from gguf import GGUFWriter

    folder.mkdir(parents=True, exist_ok=True)
    config, rng = tf.AutoConfig.from_pretrained(like).text_config, np.random.default_rng(0)
    hidden, inner, keys = config.hidden_size, config.intermediate_size, config.num_key_value_heads * config.head_dim
    writer = GGUFWriter(folder / "F16.gguf", "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    layer = {"attn_norm": (hidden,), "attn_q": (hidden, hidden), "attn_k": (keys, hidden), "attn_v": (keys, hidden)}
    layer |= {"attn_output": (hidden, hidden), "ffn_norm": (hidden,), "ffn_down": (hidden, inner)}
    layer |= dict.fromkeys(("ffn_gate", "ffn_up"), (inner, hidden))
    shapes = {f"blk.{n}.{name}": shape for n in range(config.num_hidden_layers) for name, shape in layer.items()}
    shapes |= {"output_norm": (hidden,)} | dict.fromkeys(("token_embd", "output"), (config.vocab_size, hidden))
    for name, shape in shapes.items():
        weights = 0.02 * rng.standard_normal(shape, np.float32)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16) if len(shape) > 1 else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for kind in ("BF16", "Q8_0"):
        subprocess.run(
            ["llama-quantize", folder / "F16.gguf", folder / f"{kind}.gguf", kind], check=True, capture_output=True
        )
    return [folder / "BF16.gguf", folder / "Q8_0.gguf"]
