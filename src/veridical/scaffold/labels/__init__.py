"""Questions from labels alone. Each format has one reader, which gives scenes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.scaffold.labels import cityscapes, coco, hypersim, yolo
from veridical.scaffold.labels.scene import Scene

Reader = Callable[[Path], Scene | None]  # None for a photo without labels


def reader_for(annotations: Path, photos: Sequence[Path]) -> Reader:
    if not annotations.exists():
        raise VeridicalError(f"{annotations} does not exist; give --annotations a file or folder of labels.")
    for source in (cityscapes, hypersim, yolo, coco):
        if reader := source.reader(annotations, photos):
            return reader
    raise VeridicalError(
        f"{annotations} holds no boxes; "
        "give COCO's instances JSON, YOLO's data.yaml, Cityscapes' gtFine or Hypersim's scenes."
    )
