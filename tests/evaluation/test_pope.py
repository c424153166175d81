import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import open_benchmark
from veridical.evaluation.coco import read_coco
from veridical.evaluation.pope import SPLITS, build_questions, official_reading
from veridical.evaluation.yes_no import meaning

QUESTIONS = [
    {"question_id": n, "image": f"{1 + n // 3}.jpg", "text": f"Is there a {name} in the image?", "label": label}
    for n, (name, label) in enumerate([("dog", "yes"), ("cat", "no"), ("cup", "yes"), ("bus", "no")], 1)
]
SAID = list(zip(QUESTIONS, ["Yes.", "NO", "Yes, a cup", "There is no bus."], strict=True))


@pytest.mark.parametrize(
    ("answer", "official", "careful"),
    [
        ("Yes. It is not red", True, True),
        ("Yes, but not a big one", False, True),
        ("yes, a snowboard", True, True),
        ("No!", True, False),
        ("There isn\u2019t one", True, False),
        ("There is a dog.", True, True),
        ('There is a sign that says "do not walk"', False, True),
        ("I am not sure", False, None),
        ("", True, None),
    ],
)
def test_readings(answer, official, careful):
    assert (official_reading(answer), meaning(answer)) == (official, careful)


@given(st.sampled_from(["yes", "Yes", "**YES**", "no", " No", '"NO"']), st.sampled_from(".,! \n"), st.text())
def test_a_first_word_decides(word, gap, rest):
    assert meaning(word + gap + rest) == ("y" in word.lower())


@pytest.mark.parametrize(
    "rows",
    [
        [{"question": q["text"], "answer": said} for q, said in SAID],
        [{"question_id": str(q["question_id"]), "text": said} for q, said in reversed(SAID)],
        [{"image": q["image"], "prompt": q["text"] + " One word.", "response": said} for q, said in reversed(SAID)],
        [{**q, "answer": said} for q, said in SAID],
        [{"id": f"random/{q['question_id']}", "image": "/x/" + q["image"], "text": said} for q, said in SAID],
    ],
    ids=["official", "ids", "image and question", "questions with answers added", "ours"],
)
def test_a_worked_case_in_each_layout(save, score, rows):
    words = ("pope", save("a.jsonl", rows), "--data", save("pope_random.jsonl", QUESTIONS))
    result = score(*words)
    figures = [result[name] for name in ("accuracy", "precision", "recall", "f1", "yes_ratio")]
    assert figures == pytest.approx([3 / 4, 2 / 3, 1, 4 / 5, 3 / 4])
    assert "misreads: 1 of 4" in result["notes"][0]
    assert [score(*words, "--lenient")[name] for name in ("accuracy", "official")] == [1, False]


def test_question_ids_may_start_from_zero(save, score):
    questions = [{**question, "question_id": number} for number, question in enumerate(QUESTIONS)]
    data = save("pope_random.jsonl", questions)
    assert list(open_benchmark("pope", [data]).by_id) == [f"random/{number}" for number in range(4)]
    answers = save("a.jsonl", [{"question_id": q["question_id"], "text": q["label"]} for q in reversed(questions)])
    assert score("pope", answers, "--data", data)["accuracy"] == 1


def test_a_question_that_is_asked_twice_takes_two_answers(save):
    pope = open_benchmark("pope", [save("pope_random.jsonl", [QUESTIONS[0], {**QUESTIONS[0], "question_id": 2}])])
    rows = [{"image": "1.jpg", "question": QUESTIONS[0]["text"], "answer": "Yes"}] * 2
    assert [response.item.id for response in pope.read(save("a.jsonl", rows)).responses] == ["random/1", "random/2"]


def test_splits_and_auroc(save, score):
    for split in SPLITS[:2]:
        folder = save(f"data/pope_{split}.jsonl", QUESTIONS).parent
    margins = {"random": [2, -1, 1, -2], "popular": [2, 3, 1, -2]}
    rows = [{"id": f"{s}/{n}", "text": "No", "margin": m} for s in margins for n, m in enumerate(margins[s], 1)]
    result = score("pope", save("a.jsonl", rows), "--data", folder)
    assert [result[name] for name in ("random_auroc", "popular_auroc", "precision", "f1")] == [1, 0.5, None, 0]
    by_number = save("b.jsonl", [{"question_id": 1, "text": "Yes"}])
    with pytest.raises(VeridicalError, match="name one with --split"):
        score("pope", by_number, "--data", folder)
    assert "3 of 4" in score("pope", by_number, "--data", folder, "--split", "popular")["notes"][0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"question": q["text"], "answer": "No"} for q in reversed(QUESTIONS)], "line 1: random/1 asks"),
        ([{"answer": "No"}] * 3, "3 rows for 4 questions"),
        ([{"question_id": 9, "answer": "No"}], "do not have the id 9"),
        ([{"question_id": 1, "answer": "No", "margin": "1,5"}], "margin is '1,5'"),
        ([{"question_id": 1, "answer": "No", "seconds": "inf"}], "seconds is 'inf'"),
    ],
)
def test_answers_that_do_not_line_up_are_refused(save, rows, message):
    with pytest.raises(VeridicalError, match=message):
        open_benchmark("pope", [save("pope_random.jsonl", QUESTIONS)]).read(save("a.jsonl", rows))


def test_a_missing_margin_drops_auroc_with_a_note(save, score):
    answers = save("a.csv", "id,text,margin\n1,Yes,1.5\n2,No,NaN\n3,Yes,\n4,No,-1")
    result = score("pope", answers, "--data", save("pope_random.jsonl", QUESTIONS))
    assert "auroc" not in result and "2 have none" in result["notes"][0]


def test_built_questions_are_true_balanced_and_tempting(coco):
    annotations = read_coco([coco])
    absent = {}
    for split in SPLITS:
        rows = list(build_questions(annotations, split))
        assert [row["label"] for row in rows] == ["yes", "no"] * 9
        for row in rows:
            name = " ".join(row["text"].split()[3:-3])
            assert (name in annotations.find(row["image"]).categories) == (row["label"] == "yes")
            if row["label"] == "no":
                absent.setdefault((split, annotations.find(row["image"]).id), []).append(name)
    assert absent["popular", "1"] == ["cat", "chair"]
    assert absent["adversarial", "1"] == ["chair", "train"]
    assert list(build_questions(annotations, "random", 1)) != list(build_questions(annotations, "random", 0))


def test_written_questions_equal_those_built_on_the_fly(coco, tmp_path, veridical):
    veridical("data", "pope", coco, "--out", tmp_path / "built")
    assert open_benchmark("pope", [tmp_path / "built"]).by_id == open_benchmark("pope", [coco]).by_id


def test_published_metrics_are_matched(data, score):
    published = json.loads((data / "pope/scored/llava15_random_metrics.json").read_text())
    result = score("pope", data / "pope/scored/llava15_random_answers.json")
    assert {name: result[name] for name in published} == pytest.approx(published)


def test_the_official_files_are_read(data):
    assert len(open_benchmark("pope", [data / "pope/official"]).items()) == 9000
