"""Tells one checkpoint from another by its weights."""

import hashlib
from typing import Any

SAMPLED_WEIGHTS = 4096  # of each tensor


def fingerprint(model: Any) -> str:
    """Names a checkpoint wherever it lies. Signs are the same in every dtype, and training flips some of them."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.named_parameters()):
        digest.update(weight.flatten()[:SAMPLED_WEIGHTS].signbit().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
