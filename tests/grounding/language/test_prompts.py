import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.grounding.language import asked_about, presumed, request_form
from veridical.records import DEFAULT_PROMPT


@pytest.mark.parametrize(
    ("question", "things"),
    [
        ("What colour is the dog?", ["dog"]),
        ("Describe the man's hat", ["man", "hat"]),
        ("Where is the cat sitting?", ["cat"]),
        ("Why is that woman holding an umbrella?", ["woman", "umbrella"]),
        ("What does the goat hold?", ["goat"]),
        ("What kind of bird is this?", ["bird"]),
        ("Is there a cup on the table?", ["table"]),
        ("Is there a dog?", []),
        ("Is the dog visible?", []),
        ("How many dogs are there?", []),
        ("What is the number of dogs?", []),
        ("Do you see any boats?", []),
        ("Write a story about the dragon", []),
        ("What is the label of the tallest bar?", []),
        ("Is this a dog or a cat?", []),
        ("Is this safe for my kids?", []),
        ("Is this dog asleep?", ["dog"]),
        ("Which is in the photo, the dog or the cup?", []),
        ("Describe this image for the blind.", []),
        ("Can I put this in the dishwasher?", []),
        ("What is it? Do not mention the people.", []),
        ("What is it?\nA. the dog\nB. the cat", []),
        (DEFAULT_PROMPT, []),
    ],
)
def test_presumed(question, things):
    assert [found.thing for found in presumed(question)] == things


FORMS = {
    "description": [
        DEFAULT_PROMPT,
        "",
        "What's in this photo?",
        "Write a detailed caption.",
        "Describe it in 200 words",
        "Describe this image, including any text. No bullet points.",
        "Describe the image, do not imagine anything.",
    ],
    "short": [
        "Write alt text for my website.",
        "Caption this.",
        "Describe this image in one sentence.",
        "Sum it up in 10 words",
    ],
    "question": [
        "What is on the table?",
        "Describe the hat.",
        "Tell me what the lamp post is made of",
        "Is it a python?",
    ],
    "reading": ["What does the sign say?", "Translate the menu.", "Describe this chart.", "What is the total?"],
    "creative": ["Write a short story about this.", "Tell me a joke", "Give it a funny caption"],
    "structured": [
        "Describe this image as JSON.",
        "List the animals.",
        "Write a Python program for it.",
        "Make a table of the tools.",
    ],
}


@pytest.mark.parametrize(("form", "prompt"), [(form, prompt) for form, prompts in FORMS.items() for prompt in prompts])
def test_request_form(form, prompt):
    assert request_form(prompt) == form


@given(st.text())
def test_presumed_spans_index_any_question(noise):
    question = noise + " Where is the mule?"
    for found in presumed(question):
        assert question[found.start : found.end].lower().startswith(found.thing[0])


def test_a_question_that_wants_another_form_is_not_answered_for_the_model():
    for rest in ("\nA. yes\nB. no", " Answer in French.", " Reply with 1 or 0."):
        assert asked_about("Is there a dog?" + rest) is None
    assert asked_about("Is there a dog?\nAnswer the question using a single word or phrase.").thing == "dog"
    assert presumed("What colour is the dog?\nA. red\nB. blue") == []
