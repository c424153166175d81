"""LoRA adapters, through peft."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.functional import linear

from veridical.errors import VeridicalError, first_line
from veridical.models.packed import Projection


class LearningProjection(Projection):
    """The LoRA layers of `with_new_adapter` that share an input. Their small products run in the model's dtype."""

    def __init__(self, *parts: Any, pack: bool) -> None:
        super().__init__(*(part.base_layer for part in parts), pack=pack)
        self.adapters = [
            (part.lora_dropout.default, part.lora_A.default.weight, part.lora_B.default.weight) for part in parts
        ]

    def forward(self, x: Tensor) -> Tensor:
        narrow = torch.cat([linear(dropout(x), down.to(x.dtype)) for dropout, down, _ in self.adapters], dim=-1)
        up = torch.block_diag(*(up for _, _, up in self.adapters)).to(x.dtype)  # alpha is the rank, so the scale is 1
        return torch.addmm(super().forward(x), narrow, up.T)


def with_new_adapter(model: Any, rank: int, dropout: float) -> Any:
    """A peft model, with LoRA on the decoder's attention and all else frozen. `model` is changed in place."""
    from peft import LoraConfig, get_peft_model

    decoder = model.get_decoder()
    path = next(name for name, module in model.named_modules() if module is decoder)
    names = [name for name, part in decoder.layers[0].self_attn.named_children() if isinstance(part, nn.Linear)]
    targets = rf"{re.escape(path)}\.layers\.\d+\.self_attn\.({'|'.join(names)})"
    return get_peft_model(model, LoraConfig(r=rank, lora_alpha=rank, lora_dropout=dropout, target_modules=targets))


def merged(model: Any, adapter: str | Path) -> Any:
    """The stock model with the adapter added into its weights, so that it runs as fast as before."""
    from peft import PeftModel

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")  # peft would go on without them
            return PeftModel.from_pretrained(model, adapter).merge_and_unload()
    except (RuntimeError, ValueError, UserWarning, SafetensorError) as error:
        raise VeridicalError(
            f"The adapter {adapter} does not fit {model.name_or_path} ({first_line(error):.120}); "
            "give the model that it was trained on."
        ) from error
