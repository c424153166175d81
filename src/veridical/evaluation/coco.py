"""Boxes and captions from annotation files in COCO's format."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import NoQuestionsError, Options, image_key, plain_id
from veridical.evaluation.downloads import Download
from veridical.files.tables import read_json

ANNOTATIONS_2014 = Download(
    "http://images.cocodataset.org/annotations/annotations_trainval2014.zip",
    members=("annotations/instances_val2014.json", "annotations/captions_val2014.json"),
)
PHOTOS_2014 = Download("http://images.cocodataset.org/zips/val2014.zip")


@dataclass(frozen=True)
class Instance:
    category: str
    box: tuple[float, float, float, float] | None  # x0, y0, x1, y1
    area: float
    crowd: bool


@dataclass
class CocoImage:
    id: str
    file_name: str
    width: int
    height: int
    instances: list[Instance] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    complete: set[str] | None = None  # the classes that are labelled in full, where LVIS's fields say that not all are

    @property
    def categories(self) -> set[str]:
        return {instance.category for instance in self.instances}


@dataclass
class Coco:
    """`images` holds only those that a file of boxes lists, since an image's captions alone are not its truth."""

    images: dict[str, CocoImage]
    categories: list[str]

    def __post_init__(self) -> None:
        self._by_name: dict[str, list[CocoImage]] = {}
        for image in self.images.values():
            self._by_name.setdefault(image_key(image.file_name), []).append(image)

    def lists(self, photo: Path) -> bool:
        return image_key(photo) in self._by_name

    def find(self, name: str | int | Path) -> CocoImage:
        """The image with this id, file name or path."""
        if plain_id(name) in self.images:
            return self.images[plain_id(name)]
        found = self._by_name.get(image_key(name), [])
        if len(found) > 1:
            path = "/" + str(name).replace("\\", "/")
            found = [image for image in found if path.endswith("/" + image.file_name)] or found
        if len(found) != 1:
            raise VeridicalError(
                f"the annotations list {'several images' if found else 'no image'} as {name}; "
                "give --data the instances file of these photos"
            )
        return found[0]


def read_coco(data: Iterable[str | Path]) -> Coco:
    """From annotation files, or folders with `instances*.json`, `captions*.json` or `*.coco.json` in them."""
    images: dict[str, CocoImage] = {}
    categories: dict[str, None] = {}
    captions: dict[str, list[str]] = {}
    for path in Options(list(data)).find("*instances*.json", "*captions*.json", "*.coco.json", "annotations.json"):
        document = read_json(path)
        if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
            continue
        try:
            if document.get("categories"):
                categories |= dict.fromkeys(_add_instances(path, document, images))
            for note in document["annotations"]:
                if "caption" in note:
                    captions.setdefault(plain_id(note["image_id"]), []).append(note["caption"])
        except (LookupError, TypeError, ValueError) as error:
            raise VeridicalError(f"{path} breaks COCO's format ({error!r}); export it again") from None
    if not images:
        raise NoQuestionsError("no COCO-format boxes were found; give --data a file such as instances_val2014.json")
    for image in images.values():
        image.captions = captions.get(image.id, [])
    return Coco(images, list(categories))


def _add_instances(path: Path, document: dict[str, Any], images: dict[str, CocoImage]) -> list[str]:
    names = {plain_id(category["id"]): category["name"] for category in document["categories"]}
    if not all(isinstance(name, str) and name.strip() for name in names.values()):
        raise ValueError("a class has no name")
    for entry in document["images"]:
        image = CocoImage(
            plain_id(entry["id"]),
            entry.get("file_name") or entry["coco_url"],
            int(float(entry.get("width") or 0)),
            int(float(entry.get("height") or 0)),
        )
        if image_key(images.get(image.id, image).file_name) != image_key(image.file_name):
            raise VeridicalError(f"{path} reuses the image id {image.id}; give the files of one split")
        images[image.id] = image
    for note in document["annotations"]:
        if "category_id" in note:
            x, y, width, height = map(float, note.get("bbox") or (0, 0, 0, 0))
            if not math.isfinite(x + y + width + height):
                raise ValueError(f"a box is {note['bbox']}")
            box = (x, y, x + width, y + height) if note.get("bbox") else None
            area, crowd = float(note.get("area") or width * height), bool(int(note.get("iscrowd") or 0))
            instance = Instance(names[plain_id(note["category_id"])], box, area, crowd)
            images[plain_id(note["image_id"])].instances.append(instance)
    for entry in document["images"]:
        if "neg_category_ids" in entry:
            absent, partial = (
                {names[plain_id(n)] for n in entry.get(f"{kind}_category_ids", ())}
                for kind in ("neg", "not_exhaustive")
            )
            image = images[plain_id(entry["id"])]
            image.complete = (image.categories | absent) - partial
    return list(names.values())
