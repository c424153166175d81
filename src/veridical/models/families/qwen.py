"""Qwen2-VL, Qwen2.5-VL and Qwen3-VL, whose positions have three axes."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image
from torch import Tensor

from veridical.models.families.common import TILES_ACROSS, Family
from veridical.models.prompt import Detail

_TILE = 512  # they have no tiles, so they get the pixels that other families' tiles hold


class Qwen(Family):
    model_types = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl")

    def image_options(self, detail: Detail, images: Sequence[Image]) -> dict[str, Any]:
        size = self.processor.image_processor.size  # both entries count pixels, whatever their names
        most = min(size["longest_edge"], (_TILE if detail == "low" else _TILE * TILES_ACROSS) ** 2)
        return {"size": {"shortest_edge": min(size["shortest_edge"], most), "longest_edge": most}}

    def grid(self, inputs: dict[str, Tensor]) -> list[tuple[int, ...]]:
        tokens = inputs["input_ids"]
        positions, _ = self.model.model.get_rope_index(
            tokens, mm_token_type_ids=(tokens == self.image_token).int(), image_grid_thw=inputs.get("image_grid_thw")
        )
        return [tuple(position) for position in positions[:, 0].T.tolist()]
