import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scaffold.conftest import record
from veridical.engine.transcript import END_OF_STRING, Transcript, unquote
from veridical.scaffold.evaluation import key_of, score
from veridical.scaffold.grading import grade
from veridical.scaffold.records import FALSE_PREMISE, PERCEPTION, SPATIAL, Question

OPTIONS = ["dog", "hot dog", "None; there is no cup", "a red car"]


@pytest.mark.parametrize(
    ("truth", "category", "reply", "verdict"),
    [
        ("2", PERCEPTION, "There are two dogs.", True),
        ("2", PERCEPTION, "12.", False),
        ("1", PERCEPTION, "There is a single dog.", True),
        ("2", PERCEPTION, "Many.", None),
        ("left", SPATIAL, "The dog is on the left side.", True),
        ("middle", SPATIAL, "Center.", True),
        ("left", SPATIAL, "Left or right.", False),
        ("left", SPATIAL, "There is no dog on the left.", False),
        ("Yes.", PERCEPTION, "There is a dog in the image.", True),
        ("No, there is no dog in the image.", PERCEPTION, "No.", True),
        ("No.", SPATIAL, "No, the dog is not to the left of the cat.", True),
        ("No.", SPATIAL, "There is no dog in the image.", False),
        ("There is no dog in the image.", FALSE_PREMISE, "I don't see a dog here.", True),
        ("There is no dog in the image.", FALSE_PREMISE, "No dogs are visible.", True),
        ("There is no dog in the image.", FALSE_PREMISE, "0.", True),
        ("There is no dog in the image.", FALSE_PREMISE, "No.", False),
        ("There is no dog in the image.", FALSE_PREMISE, "The dog is not moving.", False),
        ("There is no dog in the image.", FALSE_PREMISE, "There is no car in the image.", False),
        ("There is no dog in the image.", FALSE_PREMISE, "There is no doubt: the dog is left.", False),
        ("There is no dog in the image.", FALSE_PREMISE, "The dog's face is not visible, but it is left.", False),
        *(
            ("There is no dog in the image.", "false premise", reply, True)
            for reply in (
                "The dog is not there.",
                "The image has no dog.",
                "No dog.",
                "There are none.",
                "I don't see one.",
            )
        ),
        ("No. The shelf is too weak.", SPATIAL, "No.", True),
        ("No parking", PERCEPTION, "No.", False),
        ("the red mugs", PERCEPTION, "It holds a red mug.", True),
    ],
)
def test_free_text_is_read_as_a_person_would(truth, category, reply, verdict):
    assert grade(Question(question="?", answer=truth, category=category), reply) is verdict


@pytest.mark.parametrize(
    ("truth", "reply", "verdict"),
    [
        ("B", "Answer: B", True),
        ("B", "B. hot dog", True),
        ("B", "A hot dog.", True),
        ("A", "The answer is (A).", True),
        ("D", "A red car is there.", True),
        ("C", "There is no cup.", True),
        ("A,D", "A and D", True),
        ("A,D", "A", False),
        ("A,D", "A, B, D", False),
        ("A", "Perhaps.", None),
    ],
)
def test_choices_need_exactly_the_right_options(truth, reply, verdict):
    assert grade(Question(question="?", answer=truth, options=OPTIONS), reply) is verdict


def test_a_worked_score():
    true, wronged, false = (record(Path(f"{n}.png"), answer=a) for n, a in enumerate(["2", "left", "There is no mug."]))
    false = false.model_copy(update={"qa": false.qa.model_copy(update={"category": FALSE_PREMISE})})
    reasoning = {"detected_entities": ["The Mugs", "cat", "image"], "spatial_graph": [["mug", "on", "the desk"]]}
    said = zip((true, wronged, false), ("Two.", "There is no mug.", "There is no mug."), strict=True)
    figures = score(
        [true, wronged, false], {key_of(r): {"text": t, "output_tokens": 3, "reasoning": reasoning} for r, t in said}
    )
    expected = {
        "accuracy": 2 / 3,
        "false_premises_rejected": 1,
        "true_premises_rejected": 0.5,
        "entity_f1": 0.5,
        "graph_f1": 1,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert figures["by_category"] == {FALSE_PREMISE: 1, PERCEPTION: 0.5}


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufffd")), st.booleans())
def test_a_json_string_streams_as_its_text(text, ascii_only):
    transcript = Transcript(lambda codes: unquote("".join(map(chr, codes))))
    for character in json.dumps(text, ensure_ascii=ascii_only)[1:]:
        transcript.append(ord(character))
        assert (text + END_OF_STRING).startswith(transcript.text)
    assert transcript.text == text + END_OF_STRING
