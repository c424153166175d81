import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TopKLogitsWarper, TopPLogitsWarper

from tests import tiny
from veridical.engine.sampling import Sampling
from veridical.engine.transcript import Transcript, safe_length
from veridical.errors import VeridicalError

WORDS = tiny.tokenizer()


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufffd"), max_size=30), st.data())
def test_a_transcript_spells_its_tokens_after_any_rewind(text, data):
    tokens = WORDS.encode(text, add_special_tokens=False)
    transcript = Transcript(WORDS.decode)
    for token in tokens:
        transcript.append(token)
        assert text.startswith(transcript.text)
    cut = data.draw(st.integers(0, len(tokens)))
    transcript.rewind(cut)
    for token in tokens[cut:]:
        transcript.append(token)
    assert transcript.text == text
    offset = data.draw(st.integers(0, len(text)))
    assert text[:offset].startswith(WORDS.decode(tokens[: transcript.tokens_before(offset)]))
    assert WORDS.decode(tokens[: transcript.tokens_covering(offset)]).startswith(text[:offset])


def test_the_start_of_a_stop_string_is_held_back():
    assert safe_length("one two EN", ["END"]) == len("one two")
    assert safe_length("one two EX", ["END"]) == len("one two EX")


@given(st.integers(0, 999), st.floats(0.2, 2), st.integers(1, 60), st.floats(0.05, 0.99))
def test_truncation_keeps_what_transformers_keeps(seed, temperature, top_k, top_p):
    logits = 3 * torch.randn(50, generator=torch.Generator().manual_seed(seed))
    stock = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k)(None, logits[None] / temperature))[0]
    assert torch.equal(Sampling(temperature, top_k, top_p).truncate(logits).isfinite(), stock.isfinite())


def test_sampling_follows_the_softmax():
    logits, sampling = torch.tensor([2.0, 1.0, 0.0, -1.0]), Sampling(temperature=1.5, seed=7)
    drawn = torch.tensor([sampling.pick(logits, sampling.noise(step, logits)) for step in range(5000)])
    torch.testing.assert_close(drawn.bincount() / 5000, (logits / 1.5).softmax(0), atol=0.02, rtol=0)


@pytest.mark.parametrize("bad", [{"temperature": -1}, {"temperature": float("nan")}, {"top_p": 0}, {"top_k": 0}])
def test_impossible_sampling_is_refused(bad):
    with pytest.raises(VeridicalError, match=next(iter(bad))):
        Sampling(**bad)
