import sys

import pytest

from veridical import evaluation
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Item, benchmark_names, find_images

BREVITY = """
from veridical.evaluation.benchmark import Benchmark, Item
from veridical.evaluation.scores import Metric, Scores

class Brevity(Benchmark):
    name = "brevity"

    def items(self):
        return [Item(name, f"{name}.jpg") for name in "abc"]

    def measure(self, responses, tally):
        for response in responses:
            tally.add(response.item.image, texts=1, brief=len(response.text) < 9)
        return Scores(self.name, tally.images, [Metric("brief", "brief", tally.ratio("brief", "texts"), "higher")])

BENCHMARK = Brevity
"""


def test_one_file_adds_a_benchmark_that_scores_a_folders_captions(save, score, monkeypatch, request, tmp_path):
    monkeypatch.setattr(evaluation, "__path__", [*evaluation.__path__, str(save("new/brevity.py", BREVITY).parent)])
    request.addfinalizer(lambda: sys.modules.pop("veridical.evaluation.brevity", None))
    assert "brevity" in benchmark_names()
    first = save("first.jsonl", [{"image": "x/c.jpg", "text": "A cat."}, {"image": "x/a.jpg", "text": "A long cat."}])
    second = save("second.jsonl", [{"id": name, "text": "A cat."} for name in "ac"])
    runs = score("brevity", first, second, "--out", tmp_path / "report")["runs"]
    assert [run["figures"]["brief"]["value"] for run in runs[:2]] == [0.5, 1]


@pytest.mark.parametrize(
    ("image", "expected"),
    [("1.png", "1.png"), ("01.png", "01.png"), ("2.jpg", "2.jpg"), ("z/a/3.jpg", "z/a/3.jpg"), ("4", "a/4.jpg")],
)
def test_photos_that_share_a_key_are_told_apart(save, tmp_path, image, expected):
    for name in ("01.png", "1.jpg", "1.png", "0-small/2.jpg", "2.jpg", "a/3.jpg", "z/a/3.jpg"):
        save(name, name)
    for name in ("a/4.jpg", "z/4.jpg"):
        save(name, "copies")
    assert find_images([Item("1", image)], tmp_path) == {image: tmp_path / expected}


def test_a_name_that_fits_two_photos_is_refused(save, tmp_path):
    for name in ("a/1.jpg", "b/1.jpg"):
        save(name, name)
    with pytest.raises(VeridicalError, match=r"1\.jpg could be .* or "):
        find_images([Item("1", "1.jpg")], tmp_path)
