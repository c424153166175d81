"""Hypersim's class, instance and depth maps."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np

from veridical.errors import VeridicalError
from veridical.scaffold.labels.masks import things_in
from veridical.scaffold.labels.scene import Scene
from veridical.scaffold.records import Source

_PHOTO = re.compile(r"(ai_\d+_\d+)/images/(scene_cam_\d+)_final_preview/(frame\.\d+)\.tonemap\.jpg$")
# NYU40's ids, less walls, floors, ceilings and the three classes for everything else.
_FURNITURE = {
    3: "cabinet", 4: "bed", 5: "chair", 6: "sofa", 7: "table", 8: "door", 9: "window", 10: "bookshelf",
    11: "picture", 12: "counter", 13: "blinds", 14: "desk", 15: "shelves", 16: "curtain", 17: "dresser",
    18: "pillow", 19: "mirror", 20: "floor mat", 24: "refrigerator", 25: "television", 28: "shower curtain",
    30: "whiteboard", 32: "night stand", 33: "toilet", 34: "sink", 35: "lamp", 36: "bathtub",
}  # fmt: skip
# These often lie unlabelled or among the other props, so they are neither counted nor called absent.
_PROPS = {21: "clothes", 23: "books", 26: "paper", 27: "towel", 29: "box", 31: "person", 37: "bag"}
_MOST_UNLABELLED = 0.05  # of the pixels, beyond which nothing is known to be absent


def reader(annotations: Path, photos: Sequence[Path]) -> Callable[[Path], Scene | None] | None:
    def read(photo: Path) -> Scene | None:
        if not (match := _PHOTO.search(photo.as_posix())):
            return None
        scene, camera, frame = match.groups()
        root = annotations if annotations.name == scene else annotations / scene
        classes, instances, depth = (
            _map(root / "images" / f"{camera}_geometry_hdf5" / f"{frame}.{kind}.hdf5")
            for kind in ("semantic", "semantic_instance", "depth_meters")
        )
        if classes is None or instances is None:
            return None
        things = things_in(classes, instances, _FURNITURE | _PROPS, set(_PROPS.values()), depth)
        complete = set(_FURNITURE.values()) if (classes < 0).mean() <= _MOST_UNLABELLED else set()
        source = Source(f"{scene}_{camera}_{frame}", photo, "hypersim", scene)
        return Scene(source, things, complete, (classes.shape[1], classes.shape[0]))

    return read if annotations.is_dir() and any(_PHOTO.search(photo.as_posix()) for photo in photos) else None


def _map(path: Path) -> np.ndarray | None:
    if not path.exists():
        return None
    try:
        with h5py.File(path) as file:
            return file["dataset"][:]
    except (OSError, KeyError):
        raise VeridicalError(f"{path} is damaged; download it again.") from None
