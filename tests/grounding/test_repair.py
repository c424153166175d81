import pytest
from PIL import Image

import veridical
from tests import tiny
from tests.grounding.conftest import Script
from tests.oracle import user
from veridical.records import Removal


def test_a_true_text_passes_as_it_is(say):
    answer = say("A cat sits on a red bus. There are no people.")
    assert (answer.text, answer.removed) == ("A cat sits on a red bus. There are no people.", [])
    assert [(claim.text, claim.kind) for claim in answer.claims] == [
        ("cat", "object"),
        ("red", "color"),
        ("bus", "object"),
    ]
    assert answer.risk == pytest.approx(1 - 0.99**3, abs=1e-4)


@pytest.mark.parametrize(
    ("doubted", "mended", "cut"),
    [
        ("dog", "There are two cats and a red bus.", "a dog"),
        ("red", "There are two cats, a dog and a bus.", "red"),
        ("2", "There are cats, a dog and a red bus.", "two"),
    ],
)
def test_a_phrase_is_mended_and_the_model_goes_on_from_there(say, scene, doubted, mended, cut):
    scene.risks[doubted] = 0.9
    answer = say("There are two cats, a dog and a red bus. It is late.", f"{mended} It is early.")
    assert answer.text == f"{mended} It is early."
    assert [(removal.text, removal.risk) for removal in answer.removed] == [(cut, 0.9)]


def test_what_cannot_be_mended_is_rewritten_without_the_word(say, scene):
    scene.risks["dog"] = 0.9
    answer = say("The dog is asleep. It is late.", "The cat is awake.")
    assert (answer.text, answer.removed) == ("The cat is awake.", [Removal("The dog is asleep.", "dog", 0.9)])


def test_the_subject_of_a_description_is_given_more_room(say, scene):
    scene.risks |= {"hydrant": 0.07, "bench": 0.07}
    assert say("There is a hydrant and a bench.").text == "There is a hydrant."


def test_a_description_ends_where_the_model_digresses(say):
    assert say("A cat is here.\n\n### Relevant Knowledge:\nCats purr.").text == "A cat is here."


def test_a_summary_that_gives_way_to_an_omitted_thing_is_on_record(say, scene):
    scene.noticed = ["umbrella"]
    answer = say("It is late. Overall, it is calm.")
    assert answer.text == "It is late. There is also an umbrella."
    assert [removal.text for removal in answer.removed] == ["Overall, it is calm."]


def test_a_list_that_runs_in_circles_is_dropped(say):
    assert say("There is a cup, a hat, and a cup.", "A cat is here.").text == "A cat is here."


def test_a_vaguer_noun_is_no_repair(say, scene):
    scene.risks["cup"] = 0.9
    assert say("The cup is large.", "The object is large.", "The bus is large.").text == "The bus is large."


def test_strictness_trades_detail_for_certainty(say, scene):
    scene.risks |= {"dog": 0.3, "cat": 0.03}
    texts = [say("There is a bus, a cat and a dog.", strictness=level).text for level in (0, 0.03, 0.3, 0.9)]
    assert [("cat" in text, "dog" in text) for text in texts] == [(1, 1), (1, 1), (1, 0), (0, 0)]


def test_an_omitted_thing_is_added_to_a_description_only(say, scene):
    scene.noticed, scene.risks["zebra"] = ["zebra", "umbrella"], 0.4
    assert say("It is late.").text == "It is late. There is also an umbrella."
    assert say("It is late.", prompt="Write one line of alt text.").text == "It is late."


def test_it_does_not_loop_and_ends_on_a_full_sentence(say):
    first = "The cat is on the red bus."
    assert say(f"{first} {first} {first}").text == first
    cut = say(f"{first} A very long sentence about nothing much follows it here.", max_tokens=40)
    assert (cut.text, cut.finish_reason, cut.removed[-1].because) == (first, "length", "unfinished")


def test_where_nothing_passes_the_first_sentence_stands_with_its_doubts(say, scene, monkeypatch):
    monkeypatch.setattr("veridical.grounding.repair._REWRITES", 0)
    monkeypatch.setattr("veridical.grounding.repair._DROPS_IN_A_ROW", 1)
    scene.risks["dog"] = 0.9
    answer = say("The dog is asleep.", max_tokens=30, prompt="Write one line of alt text.")
    assert (answer.text, answer.claims[0].supported) == ("The dog is asleep.", False)


def test_a_stop_string_ends_the_answer(say):
    assert say("There is a cat. There is a bus.", stop="a bus").text == "There is a cat. There is"


def test_a_false_premise_is_declined_and_a_true_one_answered(say, scene):
    scene.risks["dog"] = 0.9
    declined = say("Brown.", prompt="What colour is the dog?")
    assert (declined.text, declined.removed[0].because) == ("There is no dog in the image.", "dog")
    assert declined.risk < 0.1
    assert say("Brown.", prompt="What colour is the cat?").text == "Brown."


def test_the_witnesses_choose_between_yes_and_no(say, scene):
    scene.risks["dog"] = 0.9
    assert say("Yes.", "No.", prompt="Is there a dog in the image?").text == "No."
    evasive = say("The facts do not say.", "No.", prompt="Is there a dog in the image?")
    assert (evasive.text, evasive.claims[0].kind) == ("No.", "absence")
    answer = say("No.", "Yes.", prompt="Is there a cat in the image?")
    assert (answer.text, answer.claims[0].supported) == ("Yes.", True)


@pytest.mark.parametrize(
    ("prompt", "text", "verdicts"),
    [
        ("Write a story about this photo.", "A cat met a dog.", []),
        ("List the animals as JSON.", '{"animals": ["cat", "dog"]}', None),
        ("What does the sign say?", "A cat and a dog.", [None, None]),
    ],
)
def test_stories_code_and_reading_keep_their_form(say, scene, prompt, text, verdicts):
    scene.risks["dog"] = 0.9
    answer = say(text, prompt=prompt)
    assert (answer.text, answer.removed) == (text, [])
    assert verdicts in (None, [claim.supported for claim in answer.claims])


def test_a_chart_is_left_unchecked(say, scene, monkeypatch):
    scene.risks["dog"] = 0.9
    monkeypatch.setattr("veridical.grounding.graphics._SURE_OF_A_PHOTO", float("inf"))
    answer = say("There is a cat and a dog.", image=Image.new("RGB", (64, 64), "white"))
    assert (answer.text, answer.risk) == ("There is a cat and a dog.", None)


@pytest.mark.parametrize("family", ["idefics3", "instructblip", "qwen3_vl"])
def test_it_composes_and_a_batch_equals_single_answers(wrap, checkpoint, family):
    methods = [veridical.Grounded(detector=checkpoint("OwlViT")), "crg", "vcd"]
    photos, options = [tiny.photo(seed) for seed in range(3)], {"method": methods, "max_tokens": 12}
    texts = [answer.text for answer in wrap(family).caption(photos, **options)]
    assert texts == [wrap(family).ask(photo, **options).text for photo in photos]
    assert texts != [answer.text for answer in wrap(family).caption(photos, method=methods[0], max_tokens=12)]


@pytest.mark.parametrize("stop", [".", "\n", "also", "umbrella", "late. It"])
def test_nothing_is_added_past_a_stop_string_or_holds_one(say, scene, stop):
    scene.noticed = ["umbrella", "zebra"]
    text = say("It is late. It is dark.\nIt is cold.", stop=stop).text
    assert stop not in text
    assert text.startswith("It is")


def test_new_statements_of_the_same_build_are_no_repeats(say):
    text = "The cup is on the left side of the image. The spoon is on the left side of the image."
    assert say(text).text == text
    text = "Row by row it is 1, 2, 2, 3.\n\n**Answer: B**"
    assert say(text, prompt="Which is it?").text == text


def test_a_description_in_another_language_gains_no_english(say, scene):
    scene.noticed = ["umbrella"]
    assert say("Der Hund liegt auf dem Sofa.").text == "Der Hund liegt auf dem Sofa."


def test_a_conversation_keeps_its_photos_apart_and_its_story_going(wrap, checkpoint, scene):
    scene.noticed, scene.risks["dragon"] = ["umbrella"], 0.9

    def reply(first, second, images):
        messages = [user(first, tiny.photo(0)), {"role": "assistant", "text": "Fine."}, user(second, *images)]
        return (
            wrap().chat(messages, method=[veridical.Grounded(detector=checkpoint("OwlViT")), Script("It flies.")]).text
        )

    assert reply("Hello.", "Describe this image.", [tiny.photo(1)]) == "It flies."
    assert reply("Write a story about this.", "What does the dragon do next?", []) == "It flies."
