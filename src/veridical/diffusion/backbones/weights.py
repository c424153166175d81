"""Loads a checkpoint onto a native class, and refuses one that would leave any weight random."""

import hashlib
from typing import Any

from veridical.errors import VeridicalError

SAMPLED_WEIGHTS = 4096  # of each tensor


def load_weights(model_class: Any, name: str, **options: Any) -> Any:
    model, report = model_class.from_pretrained(name, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise VeridicalError(
            f"'{name}' lacks {len(missing)} weights, such as {missing[0]}; use a checkpoint that predicts tokens."
        )
    return model


def fingerprint(model: Any) -> str:
    """Names a checkpoint wherever it lies. Signs are the same in every dtype, and training flips some of them."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.named_parameters()):
        digest.update(weight.flatten()[:SAMPLED_WEIGHTS].signbit().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
