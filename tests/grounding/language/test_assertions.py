import cProfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.grounding.language import find_assertions, pluralize, with_article


def of_kind(kind, text):
    return [assertion for assertion in find_assertions(text) if assertion.kind == kind]


@pytest.mark.parametrize(
    ("text", "things"),
    [
        ("A wombat sniffs an accordion.", ["wombat", "accordion"]),
        ("The design adds variety to the left side of the background.", []),
        ("The train tracks run past a pizza box.", ["train track", "pizza box"]),
        ("A bear stands by a sink and watches a fly.", ["bear", "sink", "fly"]),
        ("A boy and a girl stand under the leaves.", ["boy", "girl", "leaf"]),
        ("A flock of geese eats a slice of bread.", ["goose", "bread"]),
        ("An ostrich looks at the camera, with signs of boredom.", ["ostrich"]),
        ("The dog's tail wags.", ["dog", "tail"]),
        ("An orange lies on an orange towel.", ["orange", "towel"]),
        ("Two glasses of milk stand on a glass dining table.", ["glass", "milk", "dining table"]),
        ("A framed picture hangs here, at the top of the picture.", ["picture"]),
        ("They play baseball until a baseball breaks a window.", ["baseball", "window"]),
        ("There are no cars or bikes on the street, but a fox sleeps there.", ["street", "fox"]),
        ("The man is not wearing a hat, scarf, or gloves.", ["man"]),
        ("The cat is not on the sofa.", ["cat", "sofa"]),
        ("The driver is not visible.", []),
        ("- **People**: There are none.", []),
        ("The cake is shaped like a rabbit.", ["cake"]),
        ('{"cat": "a red kettle", "dog": ["spoon"]}', ["kettle", "spoon"]),
        ('```json\n{\n  "cat": [\n    "spoon"\n  ]\n}\n```', ["spoon"]),
        ("A mug.\n```python\ndog = cat\n```", ["mug"]),
    ],
)
def test_objects(text, things):
    assert [(found.thing, found.hedged) for found in of_kind("object", text)] == [(thing, False) for thing in things]


@pytest.mark.parametrize(
    "text",
    [
        "The box holds something, possibly a ferret.",
        "The box holds what appears to be a ferret.",
        "A ferret might be in the box.",
        "The box is full of surprises such as a ferret.",
    ],
)
def test_hedges_reach_only_the_new_thing(text):
    hedged = {found.thing: found.hedged for found in of_kind("object", text)}
    assert hedged == {"box": False, "ferret": True}


def test_an_object_carries_its_grammar():
    text = "Look. Three old tennis rackets lie on the grass by a sleeve in the park."
    rackets, grass, sleeve, park = of_kind("object", text)
    assert (text[rackets.start : rackets.end], rackets.head, rackets.modifiers) == (
        "tennis rackets",
        "racket",
        ("tennis",),
    )
    assert (rackets.plural, rackets.mass, grass.plural, grass.mass) == (True, False, False, True)
    assert [found.category for found in (rackets, grass, sleeve, park)] == ["thing", "stuff", "part", "place"]


@pytest.mark.parametrize(
    ("kind", "text", "claims"),
    [
        ("color", "A dark blue and white van.", [("blue", "van", "blue", None), ("white", "van", "white", None)]),
        ("color", "The lamp on the desk is green.", [("green", "lamp", "green", None)]),
        ("color", "The lamp is not green.", []),
        ("color", "A black and white photo of a mule.", []),
        ("count", "Twelve hens and 3 sheep.", [("Twelve", "hen", "12", None), ("3", "sheep", "3", None)]),
        ("count", "One man waves at a 1950s car.", []),
        ("relation", "The mug is to the left of the pot.", [("to the left of", "mug", "left", "pot")]),
        ("relation", "Beneath the shelf, there is a broom.", [("Beneath", "broom", "below", "shelf")]),
        (
            "relation",
            "A mug is on the right side of the image.",
            [("on the right side of the image", "mug", "right", None)],
        ),
        ("relation", "The mug is tilted to the left.", []),
        ("relation", "A mug is in her right hand.", []),
        ("name", "A boat passes Tower Bridge.", [("Tower Bridge", "", None, None)]),
        ("quote", 'The sign reads "Beware of the dog".', [('"Beware of the dog"', "", None, None)]),
        ("foreign", "A mule. Une mule dort dans le pré.", [("Une mule dort dans le pré.", "", None, None)]),
        ("foreign", "草の上に犬がいます。", [("草の上に犬がいます。", "", None, None)]),
    ],
)
def test_other_kinds(kind, text, claims):
    found = of_kind(kind, text)
    assert [(text[one.start : one.end], one.thing, one.value, one.other) for one in found] == claims


def test_articles_and_plurals():
    things = ["oven", "grass", "ski", "scissors", "unicycle", "hourglass", "orange juice"]
    assert [with_article(thing) for thing in things] == [
        "an oven",
        "grass",
        "skis",
        "scissors",
        "a unicycle",
        "an hourglass",
        "orange juice",
    ]
    things = ["person", "butter knife", "bus", "sheep", "frisbee", "chest of drawers", "rice"]
    assert [pluralize(thing) for thing in things] == [
        "people",
        "butter knives",
        "buses",
        "sheep",
        "frisbees",
        "chests of drawers",
        "rice",
    ]


@given(st.text() | st.text(alphabet="ab İß.,'\"{}[]:`\\\n*-1"))
def test_spans_index_any_text(text):
    for found in find_assertions(text):
        assert 0 <= found.start < found.end <= len(text)


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        *(("", unit) for unit in ["a red cup, ", "very ", "red and ", '"', "a-", ". ", "is under ", "{ ", "x"]),
        ("", "cup of "),
        ("There is ", "a piece of "),
        ("A room without ", "a cat, "),
        ("A cat is on the left of ", "the image of "),
    ],
)
def test_a_loop_of_a_model_costs_linear_work(opening, unit):
    def calls(repeats):
        with cProfile.Profile() as profile:
            find_assertions(opening + unit * repeats)
        return sum(entry.callcount for entry in profile.getstats())

    calls(10)  # loads the lexicon
    assert calls(1000) < 12 * calls(100)
