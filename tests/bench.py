"""A small COCO-format benchmark on made-up photos, and the commands that run on it."""

import json

from tests import tiny

CLASSES = ["cat", "dog", "bus", "street"]


class Bench:
    def __init__(self, folder, command, model, photos=4):
        self.folder, self.command = folder, command
        (folder / "photos").mkdir()
        for number in range(1, photos + 1):
            tiny.photo(number).save(folder / "photos" / f"{number:012}.png")
        numbers = range(1, photos + 2)  # the last has no photo
        coco = {
            "images": [{"id": n, "file_name": f"{n:012}.png", "width": 48, "height": 40} for n in numbers],
            "annotations": [{"image_id": n, "category_id": n % 4, "bbox": [1, 2, 3, 4]} for n in numbers],
            "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES)],
        }
        (folder / "instances.json").write_text(json.dumps(coco))
        self.options = ["--images", folder / "photos", "--data", folder / "instances.json", "--json"]
        self.options += ["--model", model, "--dtype", "float32", "--max-tokens", 6]

    def run(self, verb, benchmark, *words, out="out"):
        return self.command(verb, benchmark, *self.options, "--out", self.folder / out, *words)

    def eval(self, benchmark, methods, *words, out="out"):
        """The report's runs, by name."""
        status, printed, errors = self.run("eval", benchmark, "--methods", methods, *words, out=out)
        assert status == 0, errors
        self.report = json.loads(printed)
        return {run["name"]: run for run in self.report["runs"]}

    def records(self, name):
        return [json.loads(line) for line in (self.folder / name).read_bytes().splitlines()]

    def answers(self, name):
        return sorted((record["id"], record["text"], record.get("margin")) for record in self.records(name))
