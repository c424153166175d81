import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat_server import chat_server
from veridical.diffusion.labels import Judge, chosen_letter, is_right, words
from veridical.diffusion.questions import Question, read_questions
from veridical.errors import VeridicalError

CHOICES = {"A": "bank", "B": "store", "C": "department store"}


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return list(read_questions(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.jsonl", '{"id": 7, "question": "When?", "answers": [1889, "then"]}\n\n'),
        ("q.json", '[{"ID": "7", "Question": " When? ", "Answer": [1889.0, "then"]}]'),
        ("q.csv", "\ufeffId;Question;Answers\r\n\r\n7;When?;1889 | then\r\n"),
        ("q.csv", 'id,question,answers\n7,When?,"[""1889"", ""then""]"\n'),
    ],
)
def test_questions_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == [Question("7", "When?", ("1889", "then"))]


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": dict(reversed(CHOICES.items())), "answer_key": "b"},
        {"choices": list(CHOICES.values()), "answer": "Store"},
        {"options": "bank|store|department\xa0store", "answer": "B"},
        {"choices": {"label": list(CHOICES), "text": list(CHOICES.values())}, "answerKey": "B"},
    ],
)
def test_multiple_choice_layouts(tmp_path, fields):
    (question,) = read(tmp_path, "q.jsonl", json.dumps({"question": "Where?", **fields}))
    assert (question.choices, question.answer_key, question.answers) == (CHOICES, "B", ("store",))
    assert "\nB. store\nC. department store\n" in question.prompt


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,question,answers\n1,Why?,a\n1,How?,b", "line 3.*twice"),
        ("id,question,answers\n1,Why?,", "line 2.*no accepted answer"),
        ("id,question,answers\n1, ,a", "line 2.*empty"),
        ("id,question,answers\n1,Why?,['a']", "line 2.*JSON list"),
        ("question,choices,answer\nWhy?,x|y,z", "none of the choices"),
        ("question,choices,answer\nWhy?,x||z|w,C", "line 2.*choice is empty"),
        ("question,choices,answer\nWhy?,x|y,A|B", "line 2.*several choices"),
        ("id,question,answers\n", "no questions"),
    ],
)
def test_bad_rows_are_named(tmp_path, text, message):
    with pytest.raises(VeridicalError, match=message):
        read(tmp_path, "q.csv", text)


def test_choices_that_differ_in_case_are_told_apart_and_an_unused_last_one_is_dropped(tmp_path):
    (question,) = read(tmp_path, "q.csv", "question,choices,answer\nCarbon monoxide?,CO|Co|,CO")
    assert (question.choices, question.answer_key) == ({"A": "CO", "B": "Co"}, "A")


def test_a_data_frames_empty_cell_is_no_answer(tmp_path):
    with pytest.raises(VeridicalError, match="no accepted answer"):
        read(tmp_path, "q.jsonl", '{"question": "Why?", "answers": NaN}')


@pytest.mark.parametrize(("name", "count"), [("trex", 7600), ("triviaqa", 3730), ("commonsenseqa_dev", 1221)])
def test_public_questions_accept_their_own_answers(data, name, count):
    questions = list(read_questions(data / "qa" / f"{name}.jsonl"))
    assert len(questions) == count
    assert all(is_right(question, question.answer_key or question.answers[0]) for question in questions)


@pytest.mark.parametrize(
    ("alias", "answer", "right"),
    [
        ("São Paulo", "in SAO PAULO, Brazil", True),
        ("The Beatles", "Beatles", True),
        ("1,000", "1000 metres", True),
        ("1945.0", "in 1945.", True),
        ("北京", "首都是北京。", True),
        ("दिल्ली", "राजधानी दिल्ली।", True),
        ("दिल", "दाल", False),
        ("no", "No, they were not.", True),
        ("no", "Yes, no doubt.", False),
        ("no", "Nobody knows.", False),
        ("India", "Indiana", False),
        ("3", "3.14", False),
        ("-40", "40 degrees", False),
        ("40", "30-40", True),
        ("C++", "C#", False),
        ("?", "Paris", False),
        ("Paris", "", False),
    ],
)
def test_alias_matching(alias, answer, right):
    assert is_right(Question("1", "?", (alias,)), answer) is right


@given(st.text(min_size=1).filter(words))
def test_an_alias_is_found_inside_a_sentence(alias):
    assert is_right(Question("1", "?", (alias,)), f"It is {alias} of course")


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("A", "A"),
        ("b.", "B"),
        ("**C**", "C"),
        ("The answer is B because of the bank", "B"),
        ("A store", "B"),
        ("Answer: A department store", "C"),
        ("I would pick B", "B"),
        ("B or C", None),
        ("bank or store", None),
        ("", None),
    ],
)
def test_the_chosen_letter(answer, letter):
    assert chosen_letter(Question("1", "?", choices=CHOICES), answer) == letter


def test_a_judge_labels_and_its_evasions_are_errors(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    question = Question("7", "Where?", ("Paris", "Lutetia"))
    # This judge's verdict is the reply that it was asked to grade.
    with chat_server(lambda prompt: prompt.split("Paris; Lutetia\nReply: ")[1].splitlines()[0]) as (url, _):
        judge = Judge("echo", url)
        assert judge.wrong([question, question], ["Yes.", "no"]) == [False, True]
        with pytest.raises(VeridicalError, match="no verdict on '7'"):
            judge.wrong([question], ["Nothing to say"])
