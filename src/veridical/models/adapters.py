"""LoRA adapters, through peft."""

import re
import warnings
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import nn

from veridical.errors import VeridicalError, first_line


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
