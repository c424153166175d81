import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.grounding.language import find_assertions, mend


def without(sentence, *doubted):
    found = [one for one in find_assertions(sentence) if sentence[one.start : one.end] in doubted]
    assert len(found) == len(doubted)
    return mend(sentence, found)


@pytest.mark.parametrize(
    ("sentence", "doubted", "mended"),
    [
        ("A red umbrella leans here.", ["red"], "An umbrella leans here."),
        ("Dark green vines climb the wall.", ["green"], "Vines climb the wall."),
        ("A red, white, and blue kite flies.", ["blue"], "A red and white kite flies."),
        ("The tram is green and cream.", ["green"], "The tram is cream."),
        ("Its eye is a light brown color.", ["brown"], None),
        ("A dog runs, and one of the cats sits on a rug.", ["rug"], "A dog runs, and one of the cats sits."),
        ("It shows a man in a suit, standing by a car.", ["car"], "It shows a man in a suit."),
        ("There are at least six hens here.", ["six"], "There are hens here."),
        ("The shed holds a rake, a hoe, and a saw.", ["rake"], "The shed holds a hoe and a saw."),
        ("The shed holds a rake, a hoe, and a saw.", ["hoe"], "The shed holds a rake and a saw."),
        ("The shed holds a rake, a hoe, and a saw.", ["saw", "rake"], "The shed holds a hoe."),
        ("It holds pens, pins, clips, and tape.", ["tape"], "It holds pens, pins, and clips."),
        ("A goat and a mule are in the yard.", ["goat"], "A mule is in the yard."),
        ("There is a jug and some cups.", ["jug"], "There are some cups."),
        ("It appears to be a wooden table or countertop.", ["table"], "It appears to be a countertop."),
        ("The tray has a knife and fork.", ["knife"], "The tray has a fork."),
        ("A woman with a red kite is running.", ["kite", "red"], "A woman is running."),
        ("A cat sleeps on a rug near the stove.", ["rug"], "A cat sleeps near the stove."),
        ("There is a desk with a lamp on it.", ["lamp"], "There is a desk."),
        ("A boy sits on a wall, holding a flute.", ["flute"], "A boy sits on a wall."),
        ("We see a crate that holds melons.", ["melons"], "We see a crate."),
        ("He is wearing a cap and holding an oar.", ["cap"], "He is holding an oar."),
        ("A heron wades, while a frog hides.", ["frog"], "A heron wades."),
        ("A heron wades, and a frog hides.", ["heron"], "A frog hides."),
        ("It holds pens, pins, and possibly tape.", ["pins"], "It holds pens and possibly tape."),
        ("Next to the sink, there is a towel.", ["sink"], "There is a towel."),
        ("There is a bowl of soup on the tray.", ["soup"], "There is a bowl on the tray."),
        ("There is a clock above the door.", ["above"], "There is a clock."),
        ("- Two hens and a duck.", ["Two"], "- Hens and a duck."),
    ],
)
def test_mends(sentence, doubted, mended):
    assert without(sentence, *doubted) == mended


@pytest.mark.parametrize(
    ("sentence", "doubted"),
    [
        ("A cat sits on the oven.", "cat"),
        ("The man is holding a flute.", "flute"),
        ("The bus is red.", "red"),
        ("There are no people on the pier.", "pier"),
        ("The image depicts a scene from a harbor.", "harbor"),
        ("A heron wades, and it eyes a frog.", "heron"),
        ("The vase is placed on a shelf.", "shelf"),
        ("The image shows a close-up of a moth.", "moth"),
        ("A dog and its puppy are asleep.", "dog"),
        ("A stool stands between a bed and a desk.", "bed"),
        ("A goat and a mule graze here.", "goat"),
    ],
)
def test_refuses_where_no_edit_is_safe(sentence, doubted):
    assert without(sentence, doubted) is None


words = "a the two red and , with on of is are there holding that while no 's dog cups table sits ( ) . under it"


@given(st.lists(st.sampled_from(words.split()), max_size=14).map(" ".join) | st.text())
def test_a_mend_makes_any_sentence_shorter(sentence):
    for doubt in find_assertions(sentence):
        mended = mend(sentence, [doubt])
        assert mended is None or 0 < len(mended) < len(sentence)
