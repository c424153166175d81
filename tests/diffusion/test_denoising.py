"""The batched loop against plain twins, which handle one row and one position at a time on the stock model."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.diffusion.tiny import MASK
from veridical import diffusion
from veridical.diffusion.denoising import Canvas, Prediction, denoise
from veridical.diffusion.distributions import draw, summarise
from veridical.diffusion.sampler import DREAM_ORDERS, LLADA_ORDERS, Sampler
from veridical.errors import VeridicalError

QUESTIONS = ["Why?", "Who wrote the longest of these questions?", "[Y] opens it.", "It is [Y], I think."]


def plain_logits(model, before, answer, after, shifted):
    logits = model(input_ids=torch.tensor([before + answer + after])).logits[0].double()
    if shifted:
        logits = torch.cat([logits[:1], logits[:-1]])
    return logits[len(before) : len(before) + len(answer)]


def plain_choice(logits, sampler, token_noise, order_noise):
    probabilities = (logits / (sampler.temperature or 1)).softmax(0)
    ranked = probabilities.argsort(descending=True)
    mass_before = probabilities[ranked].cumsum(0) - probabilities[ranked]
    allowed = ranked[mass_before <= sampler.top_p][: sampler.top_k]
    probabilities = torch.zeros_like(probabilities).index_copy(0, allowed, probabilities[allowed])
    probabilities /= probabilities.sum()
    token = int((probabilities.cumsum(0) < 1 - token_noise).sum() if sampler.temperature else ranked[0])
    confidence = {
        "low_confidence": logits.softmax(0)[token],
        "maskgit_plus": probabilities[token],
        "topk_margin": probabilities[ranked[0]] - probabilities[ranked[1]],
        "entropy": -torch.distributions.Categorical(probabilities).entropy(),
    }.get(sampler.order, order_noise)
    if sampler.order_temperature:
        confidence = (confidence / sampler.order_temperature).exp() / -order_noise.log()
    return token, float(confidence)


def plain_denoise(backbone, question, sampler, seed, shifted):
    before, after = backbone.encode(question, sampler.length)
    answer, masked = [MASK] * sampler.length, list(range(sampler.length))
    stream = torch.Generator().manual_seed(seed)
    block_length = sampler.block_length or sampler.length
    block_steps = sampler.steps * block_length // sampler.length
    times = torch.linspace(1, 1e-3, sampler.steps + 1)
    for step in range(sampler.steps):
        raw = plain_logits(backbone.model, before, answer, after, shifted)
        logits = raw.clone()
        if sampler.guidance:
            blind = plain_logits(backbone.model, [MASK] * len(before), answer, [MASK] * len(after), shifted)
            logits = blind + (1 + sampler.guidance) * (raw - blind)
        if sampler.ending == "forbid":
            logits[:, backbone.end_ids] = -torch.inf
        noise = torch.rand(2, sampler.length, generator=stream)
        choices = {i: plain_choice(logits[i], sampler, *noise[:, i]) for i in masked}
        ranked = sorted(masked, key=lambda i: -choices[i][1])
        share = 1 if step == sampler.steps - 1 else 1 - times[step + 1] / times[step]
        if sampler.order in LLADA_ORDERS:
            in_block = [i for i in ranked if i // block_length == step // block_steps]
            chosen = in_block[: len(range(step % block_steps, block_length, block_steps))]
        elif sampler.order == "origin":
            chosen = [i for i in masked if noise[1, i] < share]
        else:
            chosen = ranked[: int(len(masked) * share)]
        for position in chosen:
            answer[position] = choices[position][0]
            masked.remove(position)
        yield list(answer), raw


@pytest.mark.parametrize("family", ["llada", "dream"])
@pytest.mark.parametrize(
    "sampler",
    [
        *(Sampler(6, 4, order, temperature) for order in LLADA_ORDERS + DREAM_ORDERS for temperature in (0, 0.8)),
        Sampler(4, 7),
        Sampler(4, 9, "entropy"),
        Sampler(6, 4, block_length=3, guidance=0.7, ending="forbid"),
        Sampler(6, 4, "entropy", temperature=0.8, top_p=0.7, top_k=9, order_temperature=0.5),
    ],
    ids=lambda sampler: f"{sampler.order}-{sampler.steps}-{sampler.temperature}",
)
def test_a_padded_batch_agrees_with_the_plain_twin_of_each_row(backbone, family, sampler):
    model, steps = backbone(family), []
    model.run(QUESTIONS, sampler, range(len(QUESTIONS)), steps.append)
    for row, question in enumerate(QUESTIONS):
        twin = plain_denoise(model, question, sampler, row, shifted=family == "dream")
        for step, (answer, logits) in zip(steps, twin, strict=True):
            assert step.tokens[row].tolist() == answer
            torch.testing.assert_close(step.prediction.logits[row].double(), logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["llada", "dream", "bert"])
@pytest.mark.parametrize("question_pass", [False, True])
def test_a_padded_batch_leaves_the_traces_of_its_rows_run_singly(checkpoint, family, question_pass):
    model = diffusion.load(
        checkpoint(family), dtype="float32", batch_size=4, length=5, steps=4, question_pass=question_pass
    )
    ((batch, answers, together),) = model.trace([diffusion.Question(text, text) for text in QUESTIONS])
    for row, question in enumerate(batch):
        ((_, answer, alone),) = model.trace([question])
        assert answer == [answers[row]]
        torch.testing.assert_close(alone.tensors(), together[[row]].tensors(), atol=1e-3, rtol=0)


def scripted(sampler, logits):
    """Denoises with a model that always gives `logits`, where token 0 ends an answer. Returns steps and passes."""
    slots, passes = torch.arange(sampler.length)[None], []

    def predict(canvas):
        passes.append(canvas)
        return Prediction(logits[None], torch.zeros(1, sampler.length, 1), torch.zeros(1, 1))

    canvas = Canvas(slots, torch.ones_like(slots, dtype=torch.bool), slots)
    return list(denoise(predict, canvas, sampler, mask_id=9, end_ids=[0], seeds=[0])), passes


@pytest.mark.parametrize(
    ("ending", "first"), [("free", [0, 9, 9]), ("late", [9, 9, 2]), ("forbid", [1, 9, 9])], ids=str
)
def test_end_tokens_can_be_put_last_or_forbidden(ending, first):
    steps, _ = scripted(Sampler(3, 3, ending=ending), torch.tensor([[20.0, 9, 0], [0, 1, 0], [0, 0, 2]]))
    assert steps[0].tokens[0].tolist() == first


def test_an_order_that_ranks_nothing_cannot_put_end_tokens_last():
    with pytest.raises(VeridicalError, match="late"):
        Sampler(3, 3, "origin", ending="late")


def test_idle_steps_are_recorded_but_cost_no_pass():
    steps, passes = scripted(Sampler(64, 128, "entropy"), torch.randn(64, 3))
    assert len(steps) == 128 and not any(step.revealed.any() for step in steps[:65])
    assert len(passes) <= 64


@given(st.integers(1, 12), st.integers(1, 20), st.sampled_from(LLADA_ORDERS + DREAM_ORDERS))
def test_every_position_is_revealed_exactly_once(length, count, order):
    steps, _ = scripted(Sampler(length, count, order), torch.zeros(length, 3))
    assert sum(step.revealed.long() for step in steps).eq(1).all()


@given(st.lists(st.floats(-80, 80, width=32), min_size=1, max_size=40), st.booleans())
def test_a_summary_matches_the_distribution(values, with_forbidden):
    logits = torch.tensor([[values + [-torch.inf] * with_forbidden]])
    summary, exact = summarise(logits), torch.distributions.Categorical(logits=logits.double())
    assert summary.entropy.item() == pytest.approx(exact.entropy().item(), abs=1e-4)
    assert summary.top_probability.item() == pytest.approx(exact.probs.max().item(), abs=1e-5)
    assert summary.log_total.item() == pytest.approx(logits.logsumexp(-1).item(), abs=1e-4)


def test_draws_follow_the_probabilities_and_never_take_an_impossible_token():
    probabilities = torch.tensor([0, 0.2, 0, 0.8, 0]).expand(1000, -1)
    assert draw(probabilities, torch.arange(1000) / 1000).bincount(minlength=5).tolist() == pytest.approx(
        [0, 200, 0, 800, 0], rel=0.01
    )


@pytest.mark.parametrize(
    "settings",
    [{"steps": 0}, {"order": "best"}, {"block_length": 4}, {"top_p": 0}, {"temperature": "hot"}, {"colour": 1}],
    ids=str,
)
def test_bad_settings_are_refused(checkpoint, settings):
    with pytest.raises(VeridicalError, match=f"(?i){next(iter(settings))[:5]}"):
        diffusion.load(checkpoint("bert"), **settings)
