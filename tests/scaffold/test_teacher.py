import json
import re

import pytest

from tests.chat_server import chat_server
from tests.tiny import photo
from veridical.scaffold.dataset import ANNOTATIONS, read_records
from veridical.scaffold.records import CATEGORIES

QUESTIONS = ["kept", "guessable", "senseless", "untrue", "to mend", "second try", "hopeless"]
CHAIN = ["[Perception]: p", "[Relation]: r", "[Logic]: l", "[Conclusion]: c"]
GRAPH = ["a --on--> b", "b --near--> c", "c --under--> a"]


def teacher(prompt):
    task = re.match(r"Task: (.*)\.", prompt)[1]
    listed = json.loads(match[1]) if (match := re.search(r"The questions: (.*)", prompt)) else []
    if task == "write questions":
        written = [
            {"category": CATEGORIES[n % 5], "question": text, "answer": "tea"} for n, text in enumerate(QUESTIONS)
        ]
        return f"Here:\n```json\n{json.dumps({'questions': [*written, {'question': 'no answer'}]})}\n```"
    first_try = "second try" in prompt and "Attempt 1" not in prompt
    mended = {"to mend": {"answer": "coffee"}}
    replies = {
        "guess": {"answer": "tea" if "guessable" in prompt else "milk"},
        "compare answers": {"similar": "Reply: tea" in prompt},
        "describe the scene": {"room_type": "kitchen", "scene_summary": "Tidy."},
        "review for sense": {
            "results": [{"id": q["id"], "bad_question": q["question"] == "senseless"} for q in listed]
        },
        "review against the photo": {
            "results": [
                {"id": q["id"], "delete": q["question"] == "untrue", "mended": mended.get(q["question"])}
                for q in listed
            ]
        },
        "structure": {
            "key_objects": ["a", "b", "x" if first_try else "c"],
            "scene_graph": GRAPH,
            "reasoning_chain": CHAIN,
        },
        "check consistency": {"pass": "hopeless" not in prompt, "feedback": "It differs."},
    }
    return json.dumps(replies[task])


@pytest.fixture
def build(command, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    for number in range(2):
        photo(number).save(tmp_path / "photos" / f"{number}.png")
    fixed = ["scaffold", "build", "--images", tmp_path / "photos", "--out", tmp_path / "out", "--teacher", "big"]
    return lambda url, *more: command(*fixed, "--teacher-url", url, *more)


def made(tmp_path):
    return read_records(tmp_path / "out" / ANNOTATIONS, "test", whole_file=True)


def test_each_stage_drops_or_mends_its_own(build, tmp_path):
    with chat_server(teacher) as (url, requests):
        assert build(url, "--blind", "one", "--blind", "two")[0] == 0
        asked = len(requests)
        assert build(url, "--blind", "one", "--blind", "two")[0] == 0 and len(requests) == asked
    assert {(r.qa.question, r.qa.answer) for r in made(tmp_path)} == {
        ("kept", "tea"),
        ("to mend", "coffee"),
        ("second try", "tea"),
    }
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert len(summary["dropped"]) == 5 and set(summary["dropped"].values()) == {2} == {
        summary["discarded_annotations"]
    }
    assert all(isinstance(r["messages"][0]["content"], str) for r in requests if r["model"] != "big")
    assert sum("Task: structure" in str(r) and "hopeless" in str(r) for r in requests) == 2 * 5


@pytest.mark.parametrize("task", ["guess", "review for sense", "check consistency"])
def test_a_failed_call_is_no_verdict_and_is_tried_again(build, tmp_path, task):
    broken = [True]
    with chat_server(
        lambda text: '{"results": []}' if broken and text.startswith(f"Task: {task}") else teacher(text)
    ) as (url, _):
        status, _, errors = build(url)
        assert status == 2 and "unparsable" in errors
        broken.clear()
        assert build(url)[0] == 0
    assert len(made(tmp_path)) == 6


def test_own_rows_are_only_structured(build, tmp_path):
    (tmp_path / "rows.csv").write_text("\ufeffImage;Question;Answer\r\n0.png;guessable;7\r\n1.png;<b>;no\r\n")
    with chat_server(teacher) as (url, requests):
        assert build(url, "--questions", tmp_path / "rows.csv")[0] == 0
    assert [(r.qa.question, r.qa.answer) for r in made(tmp_path)] == [("guessable", "7"), ("<b>", "no")]
    (tmp_path / "rows.csv").write_text("image,question,answer\n0.png,Whose cat?,There is no cat.\n1.png,<b>,no\n")
    with chat_server(teacher) as (url, again):
        assert build(url, "--questions", tmp_path / "rows.csv")[0] == 0
    assert made(tmp_path)[0].qa.category == CATEGORIES[-1] and len(again) == 2
    assert len(requests) == 4 and "&lt;b&gt;" in (tmp_path / "out/samples.html").read_text()
