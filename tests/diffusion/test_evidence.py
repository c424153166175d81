import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from veridical import diffusion
from veridical.diffusion import untrained
from veridical.diffusion.evidence import kept, reduce
from veridical.diffusion.semantic_filter import Kind, SemanticFilter, kind_of
from veridical.diffusion.signals import Signals


def kinds(*tokens):
    return torch.tensor([kind_of(token, token) for token in tokens])


def test_the_filter_keeps_what_can_carry_a_fact():
    tokens = kinds(" the", " Paris", ",", "\n", " 1889", "<|eot_id|>", "[PAD]", "Answer", "##ing", "\ufffd")
    assert kept(tokens).nonzero().flatten().tolist() == [1, 4, 8, 9]
    assert kept(tokens, "paper").nonzero().flatten().tolist() == [1, 4]
    assert kept(tokens, "none").all()


@pytest.mark.parametrize("answer", [["no"], [" No"], ["A"], ["a"], [" US"], [" May"], ["The", " Who"]], ids=" ".join)
def test_the_filter_never_erases_a_short_answer(answer):
    tokens = kinds(*answer, ".", "<|endoftext|>")
    assert kept(tokens).tolist() == [True] * len(answer) + [False, False]
    assert not kept(tokens, "paper").any()


def test_special_and_unused_ids_are_structure(backbone):
    tokenizer = backbone("dream").tokenizer
    ids = torch.tensor([[tokenizer.convert_tokens_to_ids("x"), tokenizer.mask_token_id, len(tokenizer) + 2]])
    assert SemanticFilter(tokenizer).kinds(ids).tolist() == [[Kind.CONTENT, Kind.STRUCTURE, Kind.STRUCTURE]]


@given(st.lists(st.tuples(st.floats(0, 12, width=32), st.booleans()), min_size=1, max_size=12))
def test_evidence_is_the_mean_the_maximum_and_the_top_five(positions):
    values = sorted((entropy for entropy, counted in positions if counted), reverse=True) or [0]
    expected = [sum(values) / len(values), values[0], sum(values[:5]) / len(values[:5])]
    assert reduce(*map(torch.tensor, zip(*positions, strict=True))).tolist() == pytest.approx(expected, abs=1e-4)


def test_untrained_scores_by_hand():
    signals = Signals(
        steps=torch.tensor([2]),
        question_states=torch.zeros(1, 1),
        entropy=torch.tensor([[[4.0, 1, 3], [2, 0, 2], [0, 0, 0]]]),  # the third step is padding
        kinds=torch.zeros(1, 3, 3),
        revealed_at=torch.tensor([[1, 0, 1]]),
        log_probability=torch.tensor([[-1.0, -3, -9]]),
        answer_length=torch.tensor([2]),
    )
    assert untrained.tre(signals).item() == 1 * 0.5 + (2 + 2) * 1
    assert untrained.mean_entropy(signals).item() == 2
    assert untrained.perplexity(signals).item() == pytest.approx(math.e**2)


def test_a_trace_holds_what_the_steps_showed(checkpoint):
    model, steps = diffusion.load(checkpoint("llada"), dtype="float32", length=4, steps=4), []
    model.backbone.run(["Why?"], model.sampler, [0], steps.append)
    ((_, _, signals),) = model.trace([diffusion.Question("1", "Why?")])
    shown = torch.distributions.Categorical(logits=torch.cat([step.prediction.logits for step in steps]))
    revealed_at = torch.cat([step.revealed for step in steps]).long().argmax(0)
    states = torch.cat([step.prediction.states for step in steps])
    torch.testing.assert_close(signals.entropy[0], shown.entropy())
    torch.testing.assert_close(signals.revealed_at[0], revealed_at)
    torch.testing.assert_close(signals.log_probability[0], shown.log_prob(steps[-1].tokens)[revealed_at, range(4)])
    torch.testing.assert_close(signals.answer_states[0], states[kept(signals.kinds[0])].mean(0), atol=1e-4, rtol=0)
