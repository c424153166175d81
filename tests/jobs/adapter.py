"""A LoRA adapter for a tiny checkpoint."""

import torch

from veridical.models.adapters import with_new_adapter
from veridical.models.vision_language import load_checkpoint


def save_adapter(checkpoint, folder):
    """Random, and strong enough to change the text."""
    model, _ = load_checkpoint(str(checkpoint), torch.device("cpu"), torch.float32)
    torch.manual_seed(0)
    adapted = with_new_adapter(model, 4, 0.0)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.3)
    adapted.save_pretrained(folder)
    return folder
