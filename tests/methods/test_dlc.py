import numpy as np
import pytest

import veridical
from tests import tiny
from tests.methods.literal_dlc import LiteralDLC
from tests.oracle import ids, in_row, stock_inputs, stock_logits, stock_tokens, user
from veridical.errors import VeridicalError


def test_the_formula_by_hand():
    # B = 0.5 and S = 0.5: lambda = 3 / 4 and the sigmoid is 1 / 2.
    calibrated = veridical.DLC().calibrated(np.array([2.0, -2.0]), np.array([0.5, 0.5]), 0.5)
    assert calibrated == pytest.approx([2 * np.exp(0.375), -2 * np.exp(-0.375)])
    better = veridical.DLC().calibrated(np.array([2.0, -2.0]), np.array([0.6, 0.6]), 0.5)
    assert (better > calibrated).all()


def walk(vlm, method, seed, steps, **options):
    """The engine's logits and choice at each step, beside the literal form's on the same tokens."""
    literal, image = LiteralDLC(method, vlm.model.tokenizer), tiny.photo(seed)
    literal.look_at(image)

    def body(row):
        pairs = []
        for _ in range(steps):
            odds = yield from row.weigh()
            choice = yield from row.weigh(decisive=True)
            exact = literal(row.tokens, choice.span.logits[-1])
            pairs.append((odds.logits, exact, row.pick(choice.logits), row.pick(exact)))
            row.extend([row.pick(exact)])
        return pairs

    return vlm.scheduler.run(in_row(vlm, image, "Describe it.", body, method=method, seed=seed, **options))


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_the_fast_form_agrees_with_the_literal_one(kind, temperature, wrap, checkpoint):
    vlm, method = wrap(), veridical.DLC(scorer=checkpoint(kind), top_k=20)
    steps = [step for seed in range(4) for step in walk(vlm, method, seed, 50, temperature=temperature)]
    assert np.mean([ours == exact for _, _, ours, exact in steps]) >= 0.995
    assert max((ours.softmax(0) - exact.softmax(0)).abs().sum() / 2 for ours, exact, _, _ in steps) < 0.01


def test_the_trace_shows_the_literal_forms_numbers(wrap, load_stock, checkpoint):
    vlm, (model, processor), image = wrap(), load_stock("idefics3"), tiny.photo(0)
    method = veridical.DLC(scorer=checkpoint("Siglip"), top_k=7, window=3, warm_up=2, adaptive=False)
    answer = vlm.ask(image, "A cat?", method=method, max_tokens=9, trace=True)
    assert answer.text == vlm.ask(image, "A cat?", method=method, max_tokens=9).text
    literal = LiteralDLC(method, processor.tokenizer)
    literal.look_at(image)
    for index, step in enumerate(answer.trace):
        tokens = ids(answer)[:index]
        exact = literal(tokens, stock_logits(model, stock_inputs(processor, [user("A cat?", image)]), tokens))
        assert ("dlc" in step) == (index >= 2)
        if index >= 2:
            assert len(step["dlc"]["candidates"]) == 7
            for candidate in step["dlc"]["candidates"][:5]:
                assert candidate["calibrated"] == pytest.approx(float(exact[candidate["id"]]), rel=1e-3)


def test_the_logits_processor_steers_stock_generate_as_the_engine_does(wrap, load_stock, checkpoint):
    (model, processor), method = load_stock("idefics3"), veridical.DLC(scorer=checkpoint("CLIP"), alpha=20)
    steer = veridical.DLCLogitsProcessor(processor.tokenizer, tiny.photo(0), method, temperature=0, dtype="float32")
    for seed in (1, 2):
        steer.look_at(tiny.photo(seed))
        messages = [user("A cat?" * seed, tiny.photo(seed))]
        steered = stock_tokens(model, processor, messages, 30, logits_processor=[steer])
        assert steered == ids(wrap().chat(messages, method=method, max_tokens=30, trace=True))
        assert steered != stock_tokens(model, processor, messages, 30)


def test_it_needs_an_image_and_a_scorer(wrap, checkpoint):
    with pytest.raises(VeridicalError, match="dlc needs an image"):
        wrap().ask(None, "Hello", method="dlc")
    with pytest.raises(VeridicalError, match="choose a CLIP or SigLIP"):
        wrap().ask(tiny.photo(0), method=veridical.DLC(scorer=checkpoint("llava")))
