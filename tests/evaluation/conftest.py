import json

import pytest
from typer.testing import CliRunner

from veridical.cli.main import app

CLASSES = ["person", "dog", "cat", "hot dog", "toilet", "chair", "train", "elephant"]
SCENES = {1: ["person", "dog"], 2: ["person", "dog", "chair"], 3: ["person", "train"], 4: ["toilet", "cat"], 5: []}


@pytest.fixture
def save(tmp_path):
    """Writes text as it is, a list under a .jsonl name as lines, and anything else as JSON."""

    def write(name, content):
        if not isinstance(content, str):
            content = "\n".join(map(json.dumps, content)) if name.endswith(".jsonl") else json.dumps(content)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.fixture
def coco(save):
    """A folder with five images' boxes and captions, and a synonym list."""
    images = [{"id": n, "file_name": f"{n:012}.jpg", "width": 9, "height": 9} for n in SCENES]
    boxes = [
        {"image_id": n, "category_id": CLASSES.index(name), "bbox": [1, 2, 3, 4]} for n in SCENES for name in SCENES[n]
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    captions = [{"image_id": n, "caption": "A kitten." if n == 1 else "A view."} for n in SCENES]
    save("coco/instances.json", {"images": images, "annotations": boxes, "categories": categories})
    save("coco/captions.json", {"images": images, "annotations": captions})
    synonyms = ["person, man, baby, passenger", "dog, puppy,  mutt", "cat, kitten", "chair, seat"]
    return save("coco/synonyms.txt", "\n".join([*synonyms, "hot dog", "toilet", "train", "elephant"])).parent


@pytest.fixture
def veridical():
    """Runs a command and returns its standard output."""

    def run(*words):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def score(veridical):
    return lambda *words: json.loads(veridical("score", *words, "--json"))
