import pytest
from skimage import data

pytestmark = pytest.mark.real


def test_check_finds_the_cup_and_doubts_the_giraffe(smol):
    cup, giraffe = smol.check(data.coffee(), "A cup stands beside a giraffe.").claims
    assert (cup.supported, giraffe.supported, giraffe.box) == (True, False, None)
    assert cup.box[0] < 300 < cup.box[2]
    assert cup.box[1] < 150 < cup.box[3]


def test_a_question_about_an_absent_dog_is_declined(smol):
    assert smol.ask(data.coffee(), "What colour is the dog?").text == "There is no dog in the image."
    assert "no" not in smol.ask(data.coffee(), "What colour is the cup?", max_tokens=16).text.lower().split()


def test_the_demo_shows_both_descriptions(command, smol, monkeypatch):
    monkeypatch.setattr("veridical.api.load", lambda **_: smol)
    status, out, _ = command("demo", "--max-tokens", 40)
    assert status == 0
    assert all(word in out for word in ("plain", "grounded", "cup", "Risk"))
