import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.errors import VeridicalError
from veridical.evaluation.chair import Chair, Vocabulary
from veridical.evaluation.coco import read_coco
from veridical.evaluation.text import repeated_ngrams


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("Two MEN walk puppies; the dog's lead.", [("person", "MEN"), ("dog", "puppies"), ("dog", "dog")]),
        ("Hot dogs and a cat-shaped bun", [("hot dog", "Hot dogs")]),
        ("A baby elephant by train tracks", [("elephant", "baby elephant")]),
        ("A passenger train seat", [("train", "passenger train"), ("chair", "seat")]),
        ("The seat of a toilet", [("toilet", "toilet")]),
        ("A mutt", []),  # after two spaces in the list
    ],
)
def test_mentions_and_their_spans(coco, caption, expected):
    assert [(m.name, caption[m.start : m.end]) for m in Chair.load(coco).check(1, caption).mentions] == expected


@given(st.lists(st.sampled_from(["dog", "Dogs", "hot", "İ", "ß", ",", "'s", "\n", " ", " "])).map("".join))
def test_spans_index_the_original_text(caption):
    for name, start, end in Vocabulary({"dog": "dog", "hot dog": "hot dog"}).find(caption):
        assert "".join(caption[start:end].lower().split()).removesuffix("s") == name.replace(" ", "")


def test_a_worked_case_from_our_records(coco, save, score):
    records = [
        {"image": "/photos/000000000001.jpg", "text": "A man, a cat, a chair and a seat.", "finish_reason": "length"},
        {"image": "C:\\COCO_val2014_000000000003.JPG", "text": "A train.", "finish_reason": "stop"},
        {"image": "000000000004.jpg", "error": "the file is empty"},
    ]
    result = score("chair", save("a.jsonl", records), "--data", coco)
    figures = [result[name] for name in ("images", "chair_s", "chair_i", "recall", "words", "truncated")]
    assert figures == pytest.approx([2, 1 / 2, 2 / 5, 3 / 5, 5.5, 1 / 2])  # the cat is true by a reference caption
    assert result["official"] and "left out: 1" in result["notes"][0]


@pytest.mark.parametrize("image_id", [3, "3", 3.0, " 003", "3.0"])
def test_ids_in_any_spelling(coco, save, score, image_id):
    answers = save("a.json", [{"id": 1, "image_id": image_id, "caption": "A train."}])
    assert score("chair", answers, "--data", coco)["chair_s"] == 0


def test_without_synonyms_class_names_count_unofficially(coco, save, score):
    answers = save("a.csv", "Image ID;Caption\n3;No puppy, and no hot dog.")
    result = score("chair", answers, "--data", coco / "instances.json")
    assert (result["chair_i"], result["official"]) == (1, False)
    assert all(words in " ".join(result["notes"]) for words in ("class names", "reference captions", "as false: 1"))


def test_classes_in_a_labelling_tools_spelling_meet_the_synonyms(coco, save):
    boxes = (coco / "instances.json").read_text().replace('"dog"', '"Hot_Dog"').replace('"person"', '"Person"')
    result = Chair.load(save("mine.json", boxes), coco / "synonyms.txt").check(1, "A man eats a hot dog.")
    assert result.truth == result.covered == {"person", "hot dog"}


def test_synonyms_copied_from_a_web_page(tmp_path):
    (tmp_path / "synonyms.txt").write_text("hot\xa0dog,\xa0frank", encoding="utf-8")
    assert Vocabulary.read(tmp_path / "synonyms.txt").classes == {"hot dog": "hot dog", "frank": "hot dog"}


def test_no_mentions_give_null_not_zero(coco, save, score):
    assert score("chair", save("a.jsonl", [{"image_id": 5, "caption": ""}]), "--data", coco)["chair_i"] is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"image_id": 99, "caption": "x"}], "line 1: the annotations list no image as 99"),
        ([{"image": "IMG_0001.jpg", "text": "x"}], "no image as IMG_0001"),
        ([{"image_id": 1, "caption": "x"}, {"image_id": "1", "caption": "y"}], "line 2: 1 was answered before"),
        ([{"image_id": 1, "caption": ["x"]}], "no answer"),
        ([{"caption": "x"}], "no image is named"),
        ([], "holds no answers"),
    ],
)
def test_bad_answers_are_refused(coco, save, rows, message):
    with pytest.raises(VeridicalError, match=message):
        Chair.load(coco).read(save("a.jsonl", rows))


def test_captions_alone_are_no_truth(coco):
    with pytest.raises(VeridicalError, match="no COCO-format boxes"):
        read_coco([coco / "captions.json"])
    assert read_coco([coco]).find(4).instances[0].box == (1, 2, 4, 6)


def test_repetition():
    assert repeated_ngrams("A b c d. a b c d") == (1, 5)
    assert repeated_ngrams("too short") == (0, 0)


@pytest.mark.parametrize("name", ["llava15_regular", "llava15_vcd"])
def test_within_half_a_point_of_published_results(data, save, name):
    path = data / f"chair/scored/{name}.json"
    published = json.loads(path.read_text())
    rows = published["sentences"]
    annotations = {
        "images": [{"id": row["image_id"], "file_name": f"{row['image_id']}.jpg"} for row in rows],
        "categories": [{"id": word, "name": word} for word in {w for row in rows for w in row["mscoco_gt_words"]}],
        "annotations": [{"image_id": r["image_id"], "category_id": w} for r in rows for w in r["mscoco_gt_words"]],
    }
    chair = Chair.load(save("instances.json", annotations), data / "chair/synonyms.txt")
    scores = chair.score(chair.read(path))
    for ours, theirs in (("chair_s", "CHAIRs"), ("chair_i", "CHAIRi"), ("recall", "Recall")):
        assert scores.value(ours) == pytest.approx(published["overall_metrics"][theirs], abs=0.005)


def test_500_captions_are_scored_without_torch(data, save):
    rows = json.loads((data / "chair/scored/llava15_vcd.json").read_text())["sentences"]
    ids = read_coco([data / "coco/annotations"]).images
    answers = save("a.jsonl", [{"image_id": n, "caption": row["caption"]} for n, row in zip(ids, rows, strict=False)])
    script = "import sys; sys.modules['torch'] = None; from veridical.cli.main import main; main()"
    words = ["score", "chair", answers, "--data", data / "coco/annotations", "--data", data / "chair", "--json"]
    result = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True)
    assert json.loads(result.stdout)["images"] == 500
