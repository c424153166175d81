import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.grounding.language import first_sentence_end, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["A yak grazes.", "Is it cold?", "Yes!"],
        ["Dr. Ames lives on St. Anne Road.", "The fence is 1.5 m high."],
        ["It holds fruit, e.g. Cox apples, etc. in heaps.", "So do crates, etc.", "All are full."],
        ['The sign says "Slow. Ducks crossing."', "A pond is near."],
        ["A bust of J. S. Bach stands here.", "a lower-case one follows."],
        ['A 12" record spins.', "Dust lies on it."],
    ],
)
def test_splits_running_text(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences


def test_lines_end_headings_and_items_but_their_numbers_do_not():
    text = "## Things\n\n1. A kettle. It shines.\n2. **A mug**\n"
    pieces = [text[start:end] for start, end in split_sentences(text)]
    assert pieces == ["## Things", "1. A kettle.", "It shines.", "2. **A mug**"]


@pytest.mark.parametrize(
    ("text", "end"),
    [("It is 3.", None), ("A yak.", None), ("A yak. ", None), ("A yak. It", 6), ("A yak\n", 5), ("\n\n1. A", None)],
)
def test_an_end_is_reported_only_once_it_is_certain(text, end):
    assert first_sentence_end(text) == end


pieces = ["A", "yak", "Dr", "etc", "It", "1", "J", ".", ".", "!", " ", " ", " ", "\n", '"', ")"]


@given(st.lists(st.sampled_from(pieces), max_size=30))
def test_a_streamed_end_is_the_finished_one(tokens):
    text = "".join(tokens)
    for count in range(len(tokens)):
        if (end := first_sentence_end("".join(tokens[:count]))) is not None:
            assert end == split_sentences(text)[0][1]


@given(st.text())
def test_sentences_hold_all_but_the_white_space(text):
    assert "".join("".join(text[start:end] for start, end in split_sentences(text)).split()) == "".join(text.split())
