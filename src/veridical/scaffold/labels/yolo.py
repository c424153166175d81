"""YOLO's labels: a text file for each photo, and the class names in data.yaml or classes.txt."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from veridical.errors import VeridicalError, first_line
from veridical.files.photos import SUFFIXES
from veridical.files.tables import open_text
from veridical.scaffold.labels.scene import Scene, Thing, spoken
from veridical.scaffold.records import Source

_NAME_FILES = ("*.yaml", "*.yml", "classes.txt", "*.names")


def reader(annotations: Path, photos: Sequence[Path]) -> Callable[[Path], Scene | None] | None:
    folder = (annotations if annotations.is_dir() else annotations.parent).resolve()
    if annotations.is_dir() and not any(folder.rglob("*.txt")):
        return None
    beside = (path for place in (folder, folder.parent) for name in _NAME_FILES for path in sorted(place.glob(name)))
    listed = beside if annotations.is_dir() else [annotations]
    if not (names := next(filter(None, map(_class_names, listed)), None)):
        return None
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*.txt")):
        files.setdefault(path.stem, []).append(path)
    root = Path(os.path.commonpath([photo.parent for photo in photos]))

    def read(photo: Path) -> Scene | None:
        # Each split may have a photo of this name, and one that shows nothing has no file.
        found = [path for path in files.get(photo.stem, []) if _mirrors(path, photo)]
        found = found or [path for path in files.get(photo.stem, []) if not _mirrors_any(path)]
        if len(found) > 1:
            raise VeridicalError(f"{found[0]} and {found[1]} could each label {photo}; rename one.")
        name = str(photo.relative_to(root))
        source = Source(name, photo, "yolo", name.partition(".rf.")[0])  # Roboflow's altered copies are one group
        return Scene(source, _things(found[0], names)) if found else None

    return read


def _photos_folder(labels: Path) -> Path:
    return Path(*("images" if part == "labels" else part for part in labels.parent.parts))


def _mirrors(labels: Path, photo: Path) -> bool:
    return photo.parent in (labels.parent, _photos_folder(labels))


def _mirrors_any(labels: Path) -> bool:
    return any((_photos_folder(labels) / f"{labels.stem}{suffix}").exists() for suffix in SUFFIXES)


def _class_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in (".yaml", ".yml", ".txt", ".names"):
        return {}
    with open_text(path) as file:
        if path.suffix.lower() in (".txt", ".names"):
            return dict(enumerate(spoken(line) for line in file if line.strip()))
        try:
            document = yaml.load(file, yaml.BaseLoader)  # strings only, so that a class "no" stays a word
        except yaml.YAMLError as error:
            raise VeridicalError(f"{path} is not valid YAML ({first_line(error)}); repair it.") from None
    names = document.get("names", []) if isinstance(document, dict) else []
    by_number = names if isinstance(names, dict) else dict(enumerate(names))
    if isinstance(names, str) or not all(str(key).isdigit() and spoken(name) for key, name in by_number.items()):
        raise VeridicalError(f"{path}: write the names as a list, such as [dog, cat], or as 0: dog.")
    if by_number and "kpt_shape" in document:
        raise VeridicalError(f"{path} describes poses; export the labels as boxes.")
    return {int(key): spoken(name) for key, name in by_number.items()}


def _things(path: Path, names: dict[int, str]) -> list[Thing]:
    things = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                label, *values = map(float, line.split())
                if len(values) in (4, 5):  # a box, perhaps with a confidence
                    x, y, width, height = values[:4]
                    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                else:  # an outline
                    xs, ys = zip(*zip(values[::2], values[1::2], strict=True), strict=True)
                    box = (min(xs), min(ys), max(xs), max(ys))
            except ValueError:
                raise VeridicalError(f"{path}, line {number}: expected a class number and a box.") from None
            if label not in names:
                raise VeridicalError(f"{path}, line {number}: class {label:g} has no name; add it to the names.")
            if not all(-0.01 <= value <= 1.01 for value in values):
                raise VeridicalError(f"{path}, line {number}: YOLO's boxes are shares of the photo, from 0 to 1.")
            things.append(Thing(names[int(label)], box, (box[2] - box[0]) * (box[3] - box[1])))
    return things
