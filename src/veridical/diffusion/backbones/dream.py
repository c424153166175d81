"""Dream (arXiv 2508.15487) is Qwen2 without the causal mask. Each position still predicts the next one."""

from typing import Any

import torch
from transformers import Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer

from veridical.diffusion.backbones.masked import MaskedBackbone
from veridical.diffusion.sampler import Sampler
from veridical.models.checkpoints import load_weights


class Dream(MaskedBackbone):
    default_sampler = Sampler(length=64, steps=128, order="entropy", temperature=0.2)
    shift = 1


def load(name: str, config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> Dream:
    shared = {key: value for key, value in config.items() if key not in ("model_type", "architectures", "auto_map")}
    qwen = Qwen2Config(**shared | {"is_causal": False, "use_cache": False})
    model = load_weights(Qwen2ForCausalLM, name, config=qwen, dtype=dtype, device_map=device)
    return Dream(model, Qwen2Tokenizer.from_pretrained(name))
