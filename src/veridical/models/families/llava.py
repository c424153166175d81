"""LLaVA-1.5 and LLaVA-NeXT."""

from PIL import ImageOps
from PIL.Image import Image

from veridical.models.families.common import Family
from veridical.models.prompt import Detail


class Llava(Family):
    model_types = ("llava",)


class LlavaNext(Family):
    model_types = ("llava_next",)

    def resize(self, image: Image, detail: Detail) -> Image:
        """Its tiling cannot be turned off, but a photo of one tile's size takes the smallest grid."""
        tile = self.config.vision_config.image_size
        return ImageOps.contain(image, (tile, tile)) if detail == "low" and max(image.size) > tile else image
