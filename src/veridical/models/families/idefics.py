"""SmolVLM and Idefics3."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from veridical.models.families.common import Family, tiles_across
from veridical.models.prompt import Detail


class Idefics(Family):
    model_types = ("idefics3", "smolvlm")
    tile_axis = 1

    def image_options(self, detail: Detail, images: Sequence[Image]) -> dict[str, Any]:
        tile = self.processor.image_processor.max_image_size["longest_edge"]
        across = tiles_across(images, tile, detail)
        if across == 1:
            return {"do_image_splitting": False}
        return {"do_image_splitting": True, "size": {"longest_edge": across * tile}}
