"""Phi-4-multimodal, in transformers' format. Its decoder holds the vision tower."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModelForCausalLM
from transformers.utils import find_adapter_config_file

from veridical.models.checkpoints import load_weights
from veridical.models.families.common import Family, tiles_across
from veridical.models.prompt import Detail, Features

_VISION_ADAPTER = "vision-lora"


class Phi(Family):
    model_types = ("phi4_multimodal",)
    pixels_name = "image_pixel_values"

    @classmethod
    def load(cls, name: str, dtype: torch.dtype) -> Any:
        model = load_weights(AutoModelForCausalLM, name, dtype=dtype, trust_remote_code=False)
        if find_adapter_config_file(name, subfolder=_VISION_ADAPTER):  # its language model reads images through this
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, name, subfolder=_VISION_ADAPTER).merge_and_unload()
        return model

    @property
    def image_token(self) -> int:
        return self.config.vision_config.image_token_id

    def image_options(self, detail: Detail, images: Sequence[Image]) -> dict[str, Any]:
        return {"dynamic_hd": tiles_across(images, self.processor.image_processor.size["height"], detail) ** 2}

    def encode(self, inputs: dict[str, Tensor]) -> Features:
        decoder, tokens = self.model.get_decoder(), inputs["input_ids"]
        images = {name: value for name, value in inputs.items() if name.startswith("image_")}
        embeddings = decoder.embed_tokens_extend(tokens, decoder.embed_tokens(tokens), **images)
        return Features(embeddings[tokens == self.image_token])
