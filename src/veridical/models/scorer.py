"""Image-text similarity by any CLIP or SigLIP."""

from collections.abc import Sequence

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoModel, AutoProcessor

from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights, loading
from veridical.models.memo import Memo
from veridical.models.packed import accelerated

DEFAULT_SCORER = "google/siglip-base-patch16-224"


class Scorer:
    """Gives unit vectors on the CPU, whose dot product is the bare cosine."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        with loading(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type not in ("clip", "siglip", "siglip2"):
                raise VeridicalError(f"The scorer '{name}' is a {config.model_type} model; choose a CLIP or SigLIP.")
            self._model = accelerated(load_weights(AutoModel, name, dtype=dtype).to(device))
            self._processor = AutoProcessor.from_pretrained(name)
        self._device, self._dtype = device, dtype
        self._length = config.text_config.max_position_embeddings
        # SigLIP reads its padding and pools the last position: any other length gives unrelated scores.
        self._padding = "longest" if config.model_type == "clip" else "max_length"
        # By tokens, since texts that differ in case or punctuation often have the same ones.
        self._known = Memo(self._embed, batch=16)

    @torch.no_grad()
    def embed_images(self, images: Sequence[Image]) -> list[Tensor]:
        inputs = self._processor.image_processor(list(images), return_tensors="pt")
        features = self._model.get_image_features(**inputs.to(device=self._device, dtype=self._dtype))
        return list(normalize(features.pooler_output.float(), dim=-1).cpu())

    def embed_texts(self, texts: Sequence[str]) -> list[Tensor]:
        encoded = self._processor.tokenizer(list(texts), truncation=True, max_length=self._length)["input_ids"]
        return self._known([tuple(tokens) for tokens in encoded])

    def forget(self) -> None:
        self._known.clear()

    @torch.no_grad()
    def _embed(self, batch: list[tuple[int, ...]]) -> Tensor:
        tokens = self._processor.tokenizer.pad(
            {"input_ids": [list(key) for key in batch]},
            padding=self._padding,
            max_length=self._length if self._padding == "max_length" else None,
            return_tensors="pt",
        )["input_ids"]
        # No mask: CLIP is causal and pools before its padding, and SigLIP was trained without one.
        features = self._model.get_text_features(input_ids=tokens.to(self._device)).pooler_output
        return normalize(features.float(), dim=-1).cpu()
