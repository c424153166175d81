"""Boxes in COCO's format, with any class names."""

from collections.abc import Callable, Sequence
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import NoQuestionsError
from veridical.evaluation.coco import read_coco
from veridical.scaffold.labels.scene import Scene, Thing, spoken
from veridical.scaffold.records import Source


def reader(annotations: Path, photos: Sequence[Path]) -> Callable[[Path], Scene | None] | None:
    try:
        coco = read_coco([annotations])
    except NoQuestionsError:
        return None

    def read(photo: Path) -> Scene | None:
        if not coco.lists(photo):
            return None
        image = coco.find(photo)
        if not (width := image.width) or not (height := image.height):
            raise VeridicalError(f"{annotations} gives no width and height for {image.file_name}; export it again.")
        things = []
        for one in image.instances:
            x0, y0, x1, y1 = one.box or (0, 0, width, height)  # with no box it is there, but its place is unknown
            area = min(one.area or (x1 - x0) * (y1 - y0), (x1 - x0) * (y1 - y0)) / width / height if one.box else 0
            box = (x0 / width, y0 / height, x1 / width, y1 / height)
            things.append(Thing(spoken(one.category), box, area, one.crowd))
        complete = None if image.complete is None else set(map(spoken, image.complete))
        group = photo.name.partition(".rf.")[0] if ".rf." in photo.name else image.id  # Roboflow's altered copies
        return Scene(Source(image.id, photo, "coco", group), things, complete, (width, height))

    return read
