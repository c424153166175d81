import json

import pytest

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Response, find_images, open_benchmark


def test_a_worked_case(save, score):
    lines = [
        "a.jpg\tOne?\tYes\tyes",
        "a.jpg\tTwo?\tNo\tNot two",
        "b.jpg\tOne?\tYes\tThere is one",
        "b.jpg\tTwo?\tNo\tno\tx",
    ]
    result = score("mme", save("run/count.txt", "\r\n".join(lines)).parent)
    assert result["count"] == 75 + 50
    assert "perception" not in result and "misreads: 1 of 4" in result["notes"][0]


def test_the_release_layout_keeps_equal_names_apart(save, tmp_path):
    for questions, photo in (("color", "color/1.png"), ("scene/questions_answers_YN", "scene/images/1.jpg")):
        save(f"mme/{questions}/1.txt", "Red?\tYes\nBlue?\tNo\n")
        save(f"mme/{photo}", "")
    mme = open_benchmark("mme", [tmp_path / "mme"])
    assert [path.suffix for path in find_images(mme.items(), tmp_path / "mme").values()] == [".png", ".jpg"]
    scores = mme.score(Response(item, "Yes") for item in mme.items())
    assert (scores.value("color"), scores.value("scene")) == (50, 50)


def test_an_answer_over_two_lines_is_refused(save, score):
    with pytest.raises(VeridicalError, match="line 2: too few"):
        score("mme", save("count.txt", "a.jpg\tOne?\tYes\tyes\nindeed\n"))


def test_lavins_published_scores(data, score):
    published = json.loads((data / "mme/scored/LaVIN_leaderboard_scores.json").read_text())
    expected = {name.lower().replace(" ", "_").replace("poster", "posters"): n for name, n in published.items()}
    result = score("mme", data / "mme/scored/LaVIN")
    for total in ("perception", "cognition"):  # published as sums of rounded scores
        assert result[total] == pytest.approx(expected.pop(total), abs=0.05)
    assert len(expected) == 14
    assert {name: round(result[name], 2) for name in expected} == expected


CODE = [f"Here is some code. Does it print {number}? Please answer yes or no." for number in (1, 2)]


def test_questions_with_one_first_sentence_are_told_apart(save, score):
    data = save("mme/code_reasoning.txt", f"a.png\t{CODE[0]}\tYes\na.png\t{CODE[1]}\tNo\n")
    rows = [
        {"image": "a.png", "question": CODE[1], "text": "No"},
        {"image": "a.png", "question": CODE[0], "text": "Yes"},
    ]
    assert score("mme", save("a.jsonl", rows), "--data", data)["code_reasoning"] == 200
    swapped = save("run/code_reasoning.txt", f"a.png\t{CODE[1]}\tNo\tNo\na.png\t{CODE[0]}\tYes\tYes\n")
    with pytest.raises(VeridicalError, match=r"line 1: .* print 1"):
        score("mme", swapped, "--data", data)
