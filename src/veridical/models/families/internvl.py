"""InternVL, in transformers' format."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from veridical.models.families.common import Family, tiles_across
from veridical.models.prompt import Detail


class InternVL(Family):
    model_types = ("internvl",)
    tile_axis = 0

    def image_options(self, detail: Detail, images: Sequence[Image]) -> dict[str, Any]:
        across = tiles_across(images, self.processor.image_processor.size["height"], detail)
        return {"crop_to_patches": across > 1, "max_patches": across**2}
