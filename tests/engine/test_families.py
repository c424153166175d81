"""The identities that hold for every family in float32."""

import gc

import pytest
import torch

import veridical
from tests import tiny
from tests.oracle import advance, ids, in_row, stock_inputs, stock_logits, stock_tokens, user
from veridical.api import make_options
from veridical.models.vision_language import VisionLanguageModel

pytestmark = pytest.mark.parametrize("family", tiny.FAMILIES)

PROMPT = "Please describe this image in detail."
PLAIN = {"method": "plain", "trace": True}


def expected_tokens(model, processor, messages, count):
    """Stock `generate` forgets the whole prompt when Phi-4 crosses its threshold; from there on, stock `forward`."""
    tokens, inputs = stock_tokens(model, processor, messages, count), stock_inputs(processor, messages)
    if model.config.model_type == "phi4_multimodal" and (before := tiny.LONG_AFTER - inputs["input_ids"].shape[1]) >= 0:
        del tokens[before + 1 :]
        while len(tokens) < count:
            tokens.append(int(stock_logits(model, inputs, tokens).argmax()))
    return tokens


def test_plain_equals_stock_generate(family, wrap, load_stock):
    vlm, seen = wrap(family), set()
    for seed, text in enumerate([PROMPT, PROMPT, "Is there a cat? " * 12]):
        messages = [user(text, tiny.photo(seed, (48 + 30 * (seed // 2), 40)))]
        tokens = ids(vlm.chat(messages, max_tokens=30, **PLAIN))
        assert tokens == expected_tokens(*load_stock(family), messages, 30)
        seen.add(tuple(tokens))
    assert len(seen) == 3


def test_several_turns_and_images_equal_stock_generate(family, wrap, load_stock):
    later = [] if family == "instructblip" else [tiny.photo(2), tiny.photo(3, (30, 60))]
    messages = [user("A cat?", tiny.photo(1)), {"role": "assistant", "text": "No."}, user("And here?", *later)]
    assert ids(wrap(family).chat(messages, max_tokens=12, **PLAIN)) == stock_tokens(*load_stock(family), messages, 12)


def test_stock_layers_without_packing_agree_with_the_fast_ones(family, wrap, load_stock, monkeypatch):
    fast = wrap(family)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    slow = veridical.VLM(VisionLanguageModel(*load_stock(family), lean=False), "high")
    for method in ("plain", "crg"):
        options = {"method": method, "trace": True, "max_tokens": 12}
        assert ids(slow.ask(tiny.photo(0), **options)) == ids(fast.ask(tiny.photo(0), **options))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bits_stay_near_float32(family, dtype, checkpoint):
    def first_logits(dtype):
        vlm = veridical.load(checkpoint(family), device="cpu", dtype=dtype, detail="high")
        assert vlm.ask(tiny.photo(0), method="vcd", max_tokens=2).finish_reason
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), PROMPT, lambda row: row.weigh())).logits

    assert torch.cosine_similarity(first_logits(dtype), first_logits("float32"), dim=0) > 0.98


def test_a_mixed_batch_equals_its_rows_run_singly(family, wrap, checkpoint):
    dlc = veridical.DLC(scorer=checkpoint("Siglip"), top_k=4)
    methods = ["plain", "crg", dlc, [dlc, "crg"], "plain", veridical.CRG(keys="ungated"), "plain", "plain", "plain"]

    def requests(vlm):
        for row, method in enumerate(methods):
            options = make_options(method=method, max_tokens=6 + 2 * row, temperature=row % 3 * 0.5, seed=row)
            yield vlm.request(tiny.photo(row % 7, (40 + 9 * (row % 7), 40)), "A dog? " * (1 + 3 * row), options)

    together, apart = wrap(family, batch_size=7), wrap(family)
    batch = [answer.text for answer in together.scheduler.map(requests(together))]
    assert batch == [apart.scheduler.run(request).text for request in requests(apart)]
    assert together.scheduler.cache.slots_in_use == 0


def test_methods_have_an_effect_and_do_nothing_at_zero_strength(family, wrap, checkpoint):
    vlm, scorer = wrap(family), checkpoint("Siglip")

    def text(method, temperature):
        return vlm.ask(tiny.photo(0), method=method, max_tokens=24, temperature=temperature).text

    def logits(method):
        # With no question, the image lies within a sliding window.
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), "", lambda row: row.weigh(), method=method)).logits

    for temperature in (0, 1):
        plain = text("plain", temperature)
        assert text([veridical.DLC(alpha=0, scorer=scorer), veridical.CRG(k=0)], temperature) == plain
    assert text(veridical.DLC(scorer=scorer, top_k=8), 1) != plain
    assert (logits(veridical.CRG(first_layer=0, last_layer=3)) - logits("plain")).abs().max() > 0.01


def test_memory_stays_flat_over_200_steps(family, wrap, checkpoint):
    def tensor_bytes():
        tensors = [thing for thing in gc.get_objects() if type(thing) is torch.Tensor and not thing.is_mkldnn]
        return sum(tensor.nbytes for tensor in tensors)

    def body(row):
        yield from advance(row, 30)
        before = tensor_bytes()
        yield from advance(row, 200)
        return len(row.tokens), tensor_bytes() - before

    vlm = wrap(family)
    steps, growth = vlm.scheduler.run(in_row(vlm, tiny.photo(0), PROMPT, body, method="crg", max_tokens=230))
    assert steps == 230
    assert growth < 10_000  # one step's logits, kept each time, would be 290,000


def test_side_questions_equal_stock_and_leave_the_row_alone(family, wrap, load_stock):
    vlm, (model, processor), image = wrap(family), load_stock(family), tiny.photo(4)
    questions = ["Is there a cat?", "Is there a red bus on the street? " * 5, PROMPT]

    def body(row):
        yield from advance(row, 5)
        logits = yield from row.ask(questions)
        return logits, (yield from advance(row, 5))

    logits, tokens = vlm.scheduler.run(in_row(vlm, image, PROMPT, body))
    assert tokens == stock_tokens(model, processor, [user(PROMPT, image)], 10)
    for question, ours in zip(questions, logits, strict=True):
        expected = stock_logits(model, stock_inputs(processor, [user(question, image)]))
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)


def test_a_special_tokens_name_stays_text(family, wrap):
    vlm = wrap(family)
    special = vlm.model.tokenizer.added_tokens_decoder
    typed = "see " + " ".join(token.content for token in special.values()) + "<end><end>"

    def tokens(text):
        return vlm.model.prompt([vlm._turn("user", tiny.photo(0), text)], "high").tokens

    assert [token for token in tokens(typed) if token in special] == [
        token for token in tokens("see") if token in special
    ]
    assert typed in vlm.model.decode(tokens(typed))
    assert vlm.ask(tiny.photo(0), typed, method="plain", max_tokens=3).tokens == 3


def test_less_detail_never_takes_more_tokens(family, wrap):
    vlm = wrap(family)
    for size in [(20, 16), (200, 150)]:
        turns = [vlm._turn("user", tiny.photo(0, size), PROMPT)]
        low, auto, high = (vlm.model.prompt(turns, detail) for detail in ("low", "auto", "high"))
        assert len(low) <= len(auto) <= len(high)
        assert len(vlm.model.encode(low).embeddings) == sum(low.is_image)
        assert len(vlm.model.encode(auto).embeddings) == sum(auto.is_image)
