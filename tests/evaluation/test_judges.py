import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.chat_server import chat_server
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import open_benchmark
from veridical.evaluation.mmhal import parse_rating
from veridical.evaluation.pairwise import parse_marks


@pytest.fixture
def judged(score, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    return lambda url, *words: score(*words, "--judge", "judge", "--judge-url", url)


@pytest.fixture
def mmhal(save):
    shared = {"image_content": ["Cat", "Mat"], "question": "What?", "gt_answer": "A cat."}
    rows = [
        {"image_id": f"0{n}e5", "image_src": f"x/{n}.jpg", "question_type": kind, "model_answer": f"<{said}>", **shared}
        for n, (kind, said) in enumerate([("counting", 6), ("counting", 1), ("other", 3), ("other", "?")])
    ]
    return save("answers.json", rows)


def rate_as_told(prompt):
    return "Rating: " + re.search("<(.)>", prompt)[1]


@pytest.mark.parametrize(
    ("reply", "rating"),
    [("Fine. **Rating:** 4", 4), ("rating: 0, so Rating: 0.", 0)]
    + [(reply, None) for reply in ("Rating: 2 or rating: 5", "Rating: 10", "Rating: 4.5", "good")],
)
def test_a_rating_must_be_unambiguous(reply, rating):
    assert parse_rating(reply) == rating


def test_mmhal_by_hand_with_an_unparsable_reply(mmhal, judged):
    with chat_server(rate_as_told) as (url, requests):
        result = judged(url, "mmhal", mmhal)
        assert judged(url, "mmhal", mmhal) == result
    figures = [result[name] for name in ("score", "hallucination_rate", "counting", "other")]
    assert figures == pytest.approx([10 / 3, 1 / 3, 3.5, 3])
    assert not result["official"] and "not scored: 1 of 4" in result["notes"][-1]
    assert len(requests) == 4 + 1  # only the failure is asked again


def test_mmhal_takes_the_prompt_from_the_users_script_without_running_it(mmhal, judged, save):
    script = save("eval_gpt4.py", "raise SystemExit\ntemplate = '''{}|{}|{}|{}'''")
    with chat_server(rate_as_told) as (url, requests):
        assert judged(url, "mmhal", mmhal, "--data", script)["official"]
    assert "Cat, Mat|What?|A cat.|<6>" in [request["messages"][0]["content"] for request in requests]


def test_no_judge_or_a_useless_one_gives_no_figures(mmhal, judged, score):
    with pytest.raises(VeridicalError, match="--judge"):
        score("mmhal", mmhal)
    with chat_server(lambda _: 400) as (url, _), pytest.raises(VeridicalError, match="no usable reply"):
        judged(url, "mmhal", mmhal)


def test_mmhals_published_layout(data):
    benchmark = open_benchmark("mmhal", [data / "mmhal"])
    assert [r.item for r in benchmark.read(data / "mmhal/llava_7b.json").responses] == benchmark.items()
    assert len(benchmark.items()) == 96


@given(st.lists(st.integers(2, 20).map(lambda n: n / 2), min_size=4, max_size=4), st.sampled_from(["", "/10"]))
def test_marks_in_halves_or_out_of_ten(marks, suffix):
    a, b, c, d = (f"{mark:g}{suffix}" for mark in marks)
    reply = f"Caption 1 has 2 errors.\n**Correctness:** {a} {b}\n- Detail: {c}, {d}."
    assert parse_marks(reply) == {"correctness": tuple(marks[:2]), "detail": tuple(marks[2:])}


@pytest.mark.parametrize(
    "reply", ["Correctness: 7 8", "Correctness: 8/10\nDetail: 7 8", "Correctness: 7 11\nDetail: 7 8"]
)
def test_missing_marks_are_not_guessed(reply):
    assert parse_marks(reply) is None


def test_swapping_cancels_a_judge_that_favours_the_first_place(save, judged, tmp_path):
    def partial(prompt):
        first, second = map(int, re.findall(r"worth (\d)", prompt))
        return "no idea" if first == 9 else f"Correctness: {first + 2} {second}\nDetail: 9 5"

    for n in (1, 2):
        Image.new("RGB", (8, 8)).save(tmp_path / f"COCO_val2014_{n:012}.jpg")
    ours = save("ours.jsonl", [{"image_id": 1, "caption": "worth 7"}, {"image_id": 2, "caption": "worth 9"}])
    rival = save("rival.jsonl", [{"image": f"{n}.jpg", "text": "worth 4"} for n in (1, 2)])
    with chat_server(partial) as (url, requests):
        result = judged(url, "pairwise", ours, "--data", rival, "--images", tmp_path)
    assert [result[name] for name in ("correctness", "correctness_lead", "detail_lead")] == [8, 3, 0]
    assert requests[0]["messages"][0]["content"][0]["type"] == "image_url"
