"""An open-vocabulary detector of the OWL kind: it reads a photo once, and then any name costs a dot product."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import elu, normalize
from torchvision.ops import box_convert
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor

from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights, loading
from veridical.models.memo import Memo
from veridical.models.packed import accelerated

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
_RECENT_VIEWS = 40


@dataclass(frozen=True)
class View:
    """A picture, and a key that is equal only for equal pictures."""

    key: Hashable
    image: Image = field(compare=False)


@dataclass(frozen=True)
class Regions:
    """What the detector makes of one photo, before any name is given."""

    boxes: Tensor  # [regions, 4]: x0, y0, x1, y1 as shares of the photo
    weights: Tensor  # [regions, width]
    biases: Tensor  # [regions, 1]

    def logits(self, names: Tensor) -> Tensor:
        """[regions, names], for embeddings [names, width]."""
        return torch.addmm(self.biases, self.weights, names.T)


class Detector:
    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        with loading(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type not in ("owlvit", "owlv2"):
                raise VeridicalError(f"The detector '{name}' is a {config.model_type} model; choose OWL-ViT or OWLv2.")
            stock = load_weights(AutoModelForZeroShotObjectDetection, name, dtype=dtype).to(device)
            self._processor = AutoProcessor.from_pretrained(name)
        self._model = accelerated(stock)
        self._device, self._dtype = device, dtype
        self._pads_to_square = config.model_type == "owlv2"
        self._towers = getattr(self._model, config.model_type)
        self._length = config.text_config.max_position_embeddings
        self.embed_names = Memo(self._embed_names, batch=128)
        self._recall = lru_cache(_RECENT_VIEWS)(lambda view: self._read(view.image))

    def read(self, views: Sequence[View]) -> list[Regions]:
        return [self._recall(view) for view in views]

    def forget(self) -> None:
        self._recall.cache_clear()

    @torch.no_grad()
    def _read(self, image: Image) -> Regions:
        pixels = self._processor.image_processor(image, return_tensors="pt")["pixel_values"]
        grid = self._model.image_embedder(pixels.to(self._device, self._dtype))[0]  # [1, rows, columns, hidden]
        patches, head = grid.flatten(1, 2), self._model.class_head
        scale = elu(head.logit_scale(patches)[0].float()) + 1
        boxes = box_convert(self._model.box_predictor(patches, grid)[0].float().cpu(), "cxcywh", "xyxy")
        if self._pads_to_square:
            boxes *= max(image.size) / torch.tensor(image.size * 2)
        weights = normalize(head.dense0(patches)[0].float(), dim=-1) * scale
        return Regions(boxes.clamp(0, 1), weights.cpu(), (head.logit_shift(patches)[0].float() * scale).cpu())

    @torch.no_grad()
    def _embed_names(self, names: list[str]) -> Tensor:
        tokens = self._processor.tokenizer(
            names, padding=True, truncation=True, max_length=self._length, return_tensors="pt"
        )
        features = self._towers.get_text_features(tokens["input_ids"].to(self._device)).pooler_output
        return normalize(features.float(), dim=-1).cpu()
