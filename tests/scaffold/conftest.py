import json
import random

import pytest

from tests.tiny import photo
from veridical.scaffold.building import Build
from veridical.scaffold.records import Annotation, Question, Record

CLASSES = ["mug", "Desk_Lamp", "fox", "crate", "kettle", "owl"]


def labelled_photos(folder, count):
    """Photos with two or three boxes each, and their labels in COCO's format."""
    rng, images, boxes = random.Random(0), [], []
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        photo(number, (100, 80)).save(folder / "images" / f"p{number}.png")
        images.append({"id": number, "file_name": f"p{number}.png", "width": 100, "height": 80})
        for x in rng.sample([2, 38, 74], rng.choice([2, 3])):
            box = [x, rng.choice([2, 40]), 22, 30]
            boxes.append({"image_id": number, "category_id": rng.randrange(len(CLASSES)), "bbox": box})
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return folder


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return labelled_photos(tmp_path_factory.mktemp("shop"), 60)


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    folder = labelled_photos(tmp_path_factory.mktemp("small"), 10)
    Build(folder / "images", folder / "boxes.json", val=0, test=0.3).write(folder / "data")
    return folder / "data"


def record(image, question="Where is the mug?", answer='On the "big" desk.'):
    annotation = Annotation.of(["mug", "desk"], [("mug", "on", "desk")], ["p", 'r,"answer":', "l", "c"])
    qa = Question(question=question, answer=answer)
    return Record(image_id=image.stem, image=image, qa=qa, annotation=annotation)
