import copy
import threading
from dataclasses import dataclass

import pytest
import torch
import transformers as tf

import veridical
from tests import tiny
from tests.oracle import advance, ids, in_row, stock_tokens, user
from veridical.api import make_options
from veridical.errors import VeridicalError

PLAIN = {"method": "plain", "max_tokens": 20}


def test_a_row_rewinds_and_branches_while_others_run(wrap):
    vlm, sampled = wrap(), {"method": "crg", "temperature": 1.0, "seed": 3}

    def body(row):
        first = yield from advance(row, 12)
        row.rewind(4)
        twin = yield from row.fork()
        yield from twin.advance(banned=[first[4]])
        return first, (yield from advance(row, 8)), (yield from advance(twin, 7))

    def forced(row):
        row.extend(branch[:5])
        return (yield from advance(row, 7))

    other = vlm.request(tiny.photo(1), "A cat?", make_options(**PLAIN))
    (first, again, branch), beside = vlm.scheduler.map([in_row(vlm, tiny.photo(0), "A dog?", body, **sampled), other])
    assert again == first
    assert branch[:4] == first[:4]
    assert branch[4] != first[4]
    assert beside.text == wrap().ask(tiny.photo(1), "A cat?", **PLAIN).text
    assert vlm.scheduler.cache.slots_in_use == 0
    # CRG leaves gated keys behind, so only under `plain` is a branch the same as its tokens run afresh.
    _, _, branch = vlm.scheduler.run(in_row(vlm, tiny.photo(0), "A dog?", body))
    assert vlm.scheduler.run(in_row(vlm, tiny.photo(0), "A dog?", forced)) == branch


@dataclass(frozen=True, eq=False)
class Poison(veridical.Edit):
    raises: bool

    def mlp(self, layer, output):
        if self.raises:
            raise RuntimeError("a broken edit")
        return output * torch.nan


@veridical.settings
class Broken(veridical.Method):
    raises: bool

    def prepare(self, step):
        if len(step.row.tokens) == 3:
            step.span.add(Poison(range(4), self.raises))


@pytest.mark.parametrize(("raises", "message"), [(True, "a broken edit"), (False, "not numbers")])
def test_a_request_fails_alone_and_spoils_no_slot(wrap, raises, message):
    vlm = wrap()
    expected = vlm.ask(tiny.photo(1), "?", **PLAIN).text
    bad = vlm.scheduler.submit(vlm.request(tiny.photo(0), "?", make_options(method=Broken(raises=raises))))
    assert vlm.ask(tiny.photo(1), "?", **PLAIN).text == expected
    with pytest.raises(Exception, match=message):
        list(vlm.scheduler.follow(bad))
    assert vlm.ask(tiny.photo(1), "?", **PLAIN).text == expected


def test_leaving_a_stream_frees_its_row(wrap):
    vlm = wrap()
    stream = vlm.stream(tiny.photo(0), method="plain")
    next(stream)
    assert vlm.scheduler.cache.slots_in_use == 1
    stream.close()
    assert vlm.scheduler.cache.slots_in_use == 0
    assert not vlm.scheduler.running


def test_threads_share_one_model(wrap):
    vlm, texts = wrap(), {}

    def ask(seed):
        texts[seed] = vlm.ask(tiny.photo(seed), **PLAIN).text

    threads = [threading.Thread(target=ask, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert texts == {seed: wrap().ask(tiny.photo(seed), **PLAIN).text for seed in range(4)}


def test_the_batch_keeps_to_the_memory_budget(wrap):
    vlm, seen = wrap(), []
    vlm.scheduler.cache.budget = 3 * 96 * 4 * 4 * 8 * 4  # three slots of 96 tokens

    @veridical.settings
    class Watch(veridical.Method):
        def prepare(self, step):
            seen.append(vlm.scheduler.cache.slots_in_use)

    photos = [tiny.photo(seed) for seed in range(8)]
    texts = [answer.text for answer in vlm.caption(photos, "A cat?", method=Watch(), max_tokens=20)]
    assert 1 < max(seen) <= 3
    assert texts == [answer.text for answer in wrap().caption(photos, "A cat?", **PLAIN)]


def test_questions_about_one_photo_encode_it_once(wrap, load_stock, monkeypatch):
    vlm, calls = wrap(), []
    encode = vlm.model.family.encode
    monkeypatch.setattr(vlm.model.family, "encode", lambda inputs: calls.append(1) or encode(inputs))
    questions = ["A cat?", "A dog?", "A cat? A dog?"]
    flows = (vlm.request(tiny.photo(0), text, make_options(**PLAIN, trace=True)) for text in questions)
    for text, answer in zip(questions, vlm.scheduler.map(flows), strict=True):
        assert ids(answer) == stock_tokens(*load_stock("idefics3"), [user(text, tiny.photo(0))], 20)
    assert calls == [1] * 5  # four tiles and the whole


def test_long_prompts_long_answers_and_text_alone_equal_stock(wrap, load_stock):
    for family, message, count in [
        ("gemma3", user("A cat, a dog. " * 90, tiny.photo(0)), 5),
        ("idefics3", user("A cat?", tiny.photo(0)), 400),
        ("qwen3_vl", user("A cat?"), 10),
    ]:
        answer = wrap(family).chat([message], method="plain", max_tokens=count, trace=True)
        assert ids(answer) == stock_tokens(*load_stock(family), [message], count)


def test_stop_strings_and_finish_reasons(wrap):
    vlm = wrap()
    whole = vlm.ask(tiny.photo(0), method="plain", max_tokens=40)
    assert (whole.finish_reason, whole.tokens) == ("length", 40)
    stop = whole.text[12:16]
    stream = vlm.stream(tiny.photo(0), method="plain", max_tokens=40, stop=["never written", stop])
    assert "".join(stream) == stream.answer.text == whole.text[: whole.text.index(stop)].rstrip()
    assert stream.answer.finish_reason == "stop"
    assert stream.answer.tokens < 20

    tokens = ids(vlm.ask(tiny.photo(0), trace=True, **PLAIN))
    vlm.model.end_tokens = {tokens[7]}
    ended = vlm.ask(tiny.photo(0), **PLAIN)
    assert (ended.finish_reason, ended.tokens) == ("stop", tokens.index(tokens[7]))


def test_a_wrapped_model_is_left_as_it_came(checkpoint):
    model = tf.AutoModelForImageTextToText.from_pretrained(checkpoint("gemma3")).train()
    processor = tf.AutoProcessor.from_pretrained(checkpoint("gemma3"))

    def state():
        modules = [(type(m), m.training, sorted(vars(m)), len(m._forward_hooks)) for m in model.modules()]
        weights = [(w.requires_grad, w.grad, float(w.detach().sum())) for w in model.parameters()]
        return modules, weights, model.config.text_config._attn_implementation, len(processor.tokenizer)

    before = copy.copy(state())
    with torch.inference_mode():
        assert veridical.wrap(model, processor).ask(tiny.photo(0), "<end>", method="crg", max_tokens=4).tokens == 4
    assert state() == before


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (lambda: tf.LlamaConfig(), "llama model reads no images"),
        (lambda: tf.InstructBlipConfig(text_config={"model_type": "t5"}), "t5, is an encoder-decoder"),
        (lambda: tf.Qwen3_5Config(), "recurrent"),
        (lambda: tf.PaliGemmaConfig(), "paligemma model"),
    ],
)
def test_models_that_would_decode_wrongly_are_refused_by_name(config, reason, tmp_path):
    config().save_pretrained(tmp_path)
    with pytest.raises(VeridicalError, match=reason):
        veridical.load(tmp_path)


def test_an_unknown_family_with_its_own_masks_is_refused(wrap, monkeypatch):
    monkeypatch.setattr("veridical.models.families.gemma.Gemma.model_types", ())
    with pytest.raises(VeridicalError, match=r"gemma3 model.*its own attention_mask"):
        wrap("gemma3").ask(tiny.photo(0), **PLAIN)


def test_a_prompt_past_the_context_is_refused(wrap):
    with pytest.raises(VeridicalError, match="the model holds 4,096"):
        wrap().ask(tiny.photo(0), "z" * 5000, **PLAIN)


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_gpu_agrees_with_the_cpu(family, checkpoint, wrap):
    on_gpu = veridical.load(checkpoint(family), dtype="float32", detail="high")
    for method in ("plain", "crg"):
        options = {"method": method, "max_tokens": 8}
        assert on_gpu.ask(tiny.photo(0), **options).text == wrap(family).ask(tiny.photo(0), **options).text
