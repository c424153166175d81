"""InstructBLIP on Vicuna. Its Q-Former reads the prompt, so two questions share no image features."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from veridical.errors import VeridicalError
from veridical.models.families.common import Family
from veridical.models.prompt import Turn


class InstructBlip(Family):
    model_types = ("instructblip",)
    features_read_the_text = True

    def tokenize(self, processor: Any, turns: Sequence[Turn], images: list[Image], options: dict[str, Any]) -> Any:
        if len(images) > 1:
            raise VeridicalError("InstructBLIP reads one image at a time; give it one, or choose another model.")
        text = "\n".join(turn.text for turn in turns)  # it has no chat format
        inputs = processor(text=text, images=images or None, return_tensors="pt")
        for name in ("qformer_input_ids", "qformer_attention_mask"):
            inputs[name] = inputs[name][:, : self.config.qformer_config.max_position_embeddings]
        return inputs
