"""Cityscapes' fine labels, from its instance maps."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from veridical.errors import VeridicalError
from veridical.scaffold.labels.masks import things_in
from veridical.scaffold.labels.scene import Scene
from veridical.scaffold.records import Source

_MAP, _PHOTO = "_gtFine_instanceIds.png", "_leftImg8bit"
# A rider is a person, so "there is no person" must not hold beside one. Stuff that spans every photo is left out.
_NAMES = {
    13: "fence", 19: "traffic light", 20: "traffic sign", 24: "person", 25: "person", 26: "car", 27: "truck",
    28: "bus", 29: "caravan", 30: "trailer", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip


def reader(annotations: Path, photos: Sequence[Path]) -> Callable[[Path], Scene | None] | None:
    if not any(photo.stem.endswith(_PHOTO) for photo in photos):
        return None
    maps = {path.name.removesuffix(_MAP): path for path in annotations.rglob(f"*{_MAP}")}

    def read(photo: Path) -> Scene | None:
        if not photo.stem.endswith(_PHOTO) or (name := photo.stem.removesuffix(_PHOTO)) not in maps:
            return None
        try:
            with Image.open(maps[name]) as image:
                ids = np.asarray(image).astype(np.int32)  # 1000 * class + instance, or the bare class
        except OSError:
            raise VeridicalError(f"{maps[name]} is damaged; download it again.") from None
        things = things_in(np.where(ids < 1000, ids, ids // 1000), np.where(ids < 1000, -1, ids), _NAMES)
        return Scene(Source(name, photo, "cityscapes", name.rpartition("_")[0]), things, size=image.size)

    return read if maps else None
