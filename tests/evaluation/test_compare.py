import json

import pytest
from PIL import Image

from veridical.errors import VeridicalError
from veridical.evaluation import controls
from veridical.evaluation.benchmark import Answers, Item, Response, open_benchmark
from veridical.evaluation.compare import Run, compare
from veridical.files.journal import Journal

TEXTS = {
    "greedy": "A man stands here by an elephant",
    "short": "A man stands",
    "true": "A man stands here in the light",
}


def run(chair, name, images="123", **settings):
    return Run(name, Answers([Response(chair.by_id[image], TEXTS[name]) for image in images]), settings)


def test_saying_less_is_exposed_and_a_real_gain_is_not(coco):
    chair = open_benchmark("chair", [coco])
    runs = {row["name"]: row for row in compare(chair, [run(chair, name) for name in TEXTS])["runs"]}
    assert list(runs) == ["greedy", "short", "greedy cut to short's length", "true"]
    assert "not clearly better than with greedy cut" in runs["short"]["verdict"]
    assert runs["true"]["verdict"] == "CHAIR_S is better than greedy's"
    assert runs["true"]["differences"]["greedy"]["chair_s"]["value"] == -1
    assert [part["false"] for part in runs["greedy"]["false_by_position"]] == [0, 0, 0, 3, 0]


def test_different_images_are_refused(coco):
    chair = open_benchmark("chair", [coco])
    with pytest.raises(VeridicalError, match=r"different images \(2 are in only one"):
        compare(chair, [run(chair, "greedy"), run(chair, "true", "124")])


@pytest.mark.parametrize(("cap", "warnings"), [(64, 0), (512, 1)])
def test_different_token_caps_warn(coco, cap, warnings):
    chair = open_benchmark("chair", [coco])
    result = compare(chair, [run(chair, "greedy", max_tokens=64), run(chair, "true", sampling={"max_tokens": cap})])
    *caps, few = result["warnings"]
    assert ["different token caps (greedy: 64, true: 512)" in line for line in caps] == [True] * warnings
    assert "fewer than 20 images" in few


def test_the_length_control_uses_one_limit_for_all_images():
    def responses(*lengths):
        return [Response(Item(str(n), "a"), "word " * length) for n, length in enumerate(lengths)]

    assert [len(r.text.split()) for r in controls.cut_to_length(responses(2, 9, 9), responses(9, 2, 1))] == [2, 5, 5]
    assert controls.cut_to_length(responses(5), responses(6)) is None


def test_the_bias_control_matches_the_yes_ratio_in_the_models_own_words():
    def responses(*answers):
        return [Response(Item(str(n), "a", yes_no=True), *answer) for n, answer in enumerate(answers)]

    baseline = responses(("Yes.", 3), ("Yes.", 1), ("Yes.", 2), ("No.", -1))
    method = responses(("No",), ("Yes",), ("No",), ("No",))
    assert [r.text for r in controls.bias_to_yes_ratio(baseline, method)] == ["Yes.", "No.", "No.", "No."]
    assert controls.bias_to_yes_ratio(method, baseline) is None  # no margins


def test_the_command_writes_reports_that_replay_identically(coco, tmp_path, veridical):
    for seconds, (name, text) in enumerate(TEXTS.items(), 1):
        with Journal(tmp_path / f"{name}.jsonl", {"max_tokens": 64}) as journal:
            for image in "123":
                journal.append({"image": f"{image}.jpg", "text": text, "seconds": seconds})
    Image.new("RGB", (8, 8)).save(tmp_path / "000000000001.jpg")
    out = tmp_path / "out"
    words = [
        "score",
        "chair",
        *(tmp_path / f"{n}.jsonl" for n in TEXTS),
        "--data",
        coco,
        "--images",
        tmp_path,
        "--out",
        out,
    ]
    printed = veridical(*words)
    assert "*-100.0" in printed and "3.0x" in printed and "token cap" not in printed
    first = {path.name: path.read_text() for path in out.iterdir()}
    assert json.loads(first["report.json"])["runs"][0]["settings"] == {"max_tokens": 64}
    assert [first["report.html"].count(kind) for kind in ("data:image/svg", "data:image/jpeg")] == [2, 1]
    with pytest.raises(VeridicalError, match="--overwrite"):
        veridical(*words)
    veridical(*words, "--overwrite")
    assert {path.name: path.read_text() for path in out.iterdir()} == first
