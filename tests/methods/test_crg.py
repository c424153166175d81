from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as tf
from skimage import data

import veridical
from tests import tiny
from tests.oracle import ids, in_row, stock_inputs, user
from veridical.errors import VeridicalError
from veridical.methods.crg import RouteGates


def test_the_schedule_matches_the_papers_example():
    order = np.arange(24, dtype=np.float32).reshape(2, 12)[::-1]
    image = np.array([[1.0] * 12, [-1.0] * 12])
    image[0, 1:] = 0
    chosen = veridical.CRG(k=11, gamma=0.5).choose(image, -image, order)
    assert chosen[0] == ("A", 0, 0, 0.5)  # a set of one gets its lowest gate
    assert [(name, layer, head) for name, layer, head, _ in chosen[1:]] == [("B", 1, head) for head in range(11)]
    gates = [0, 0.158, 0.224, 0.274, 0.316, 0.354, 0.387, 0.418, 0.447, 0.474, 0.5]
    assert [gate for *_, gate in chosen[1:]] == pytest.approx(gates, abs=1e-3)
    assert veridical.CRG(sets="A").choose(image, -image, order) == chosen[:1]
    assert len(veridical.CRG(k=2, per_layer=True).choose(np.ones((2, 12)), -np.ones((2, 12)), order)) == 4


def test_the_layer_range_scales_with_depth():
    assert veridical.CRG().layers(32) == range(8, 20)
    assert veridical.CRG().layers(16) == range(4, 11)
    with pytest.raises(VeridicalError, match="layers 8 to 19 of a model with layers 0 to 3"):
        veridical.CRG(first_layer=8, last_layer=19).layers(4)


def literal_crg(model, inputs, method, steps):
    """The paper's algorithm on stock layers, with no cache: each earlier token keeps the gates that it was run with."""
    is_image, layers, history = inputs["input_ids"][0] == model.config.image_token_id, method.layers(4), []

    def attention(module, query, key, value, mask, *, scaling, **_):
        key, value = key.repeat_interleave(2, 1), value.repeat_interleave(2, 1)
        length = query.shape[2]
        weights = (query @ key.mT * scaling + torch.full((length, length), -torch.inf).triu(1)).softmax(-1)
        image = torch.nn.functional.pad(is_image, (0, length - len(is_image)))
        gates = torch.ones(4, length, 2)
        if module.layer_idx in layers:
            gates[:, -len(history) :] = torch.stack(history)[:, module.layer_idx - layers.start].transpose(0, 1)
        routes = gates[..., :1] * ((weights * image) @ value) + gates[..., 1:] * ((weights * ~image) @ value)
        return routes.transpose(1, 2), None

    def logits():
        tail = torch.tensor([tokens], dtype=torch.long)
        return model(
            **{**inputs, "input_ids": torch.cat([inputs["input_ids"], tail], 1), "attention_mask": None}
        ).logits

    tf.AttentionInterface.register("literal_crg", attention)
    model.set_attn_implementation({"text_config": "literal_crg"})
    tokens = []
    for _ in range(steps):
        history.append(torch.ones(len(layers), 4, 2, requires_grad=True))
        image, text = (
            torch.autograd.grad(logits()[0, -1].log_softmax(0).max(), history[-1])[0].numpy().transpose(2, 0, 1)
        )
        history[-1] = torch.ones(len(layers), 4, 2)
        for _, layer, head, gate in method.choose(image, text, abs(image) / (abs(image) + abs(text) + 1e-8)):
            history[-1][layer, head, 1] = gate
        tokens.append(int(logits()[0, -1].argmax()))
        if method.keys == "ungated":
            history[-1] = torch.ones(len(layers), 4, 2)
    return tokens


def test_it_equals_the_literal_algorithm(wrap, load_stock, checkpoint):
    model = tf.AutoModelForImageTextToText.from_pretrained(checkpoint("llava"))
    messages, results = [user("A cat?", tiny.photo(0))], []
    for keys in ("gated", "ungated"):
        method = veridical.CRG(k=3, first_layer=1, last_layer=2, keys=keys, score="token")
        results.append(ids(wrap("llava").chat(messages, method=method, max_tokens=30, trace=True)))
        assert results[-1] == literal_crg(model, stock_inputs(load_stock("llava")[1], messages), method, 30)
    assert results[0] != results[1]


def test_clear_greedy_choices_go_ungated_but_not_in_float32_nor_when_sampling(checkpoint):
    def gates(dtype, method, **options):
        vlm = veridical.load(checkpoint("llava"), dtype=dtype)
        return [
            step["crg"] for step in vlm.ask(tiny.photo(0), method=method, max_tokens=8, trace=True, **options).trace
        ]

    exact = gates("bfloat16", "crg(lead=None)")
    assert all(exact[:4])
    assert gates("bfloat16", "crg(lead=1e-9)")[:4] == [exact[0], [], [], []]
    assert gates("bfloat16", "crg(lead=1000)") == exact
    for dtype, more, options in (("float32", "", {}), ("bfloat16", "+vcd", {}), ("bfloat16", "", {"temperature": 1})):
        assert gates(dtype, f"crg(lead=1e-9){more}", **options) == gates(dtype, f"crg(lead=none){more}", **options)


def test_a_token_that_is_let_through_leaves_its_keys_behind(wrap, monkeypatch):
    monkeypatch.setattr(veridical.CRG, "lets_through", lambda self, row, logits: True)
    vlm, photos = wrap(), [tiny.photo(seed) for seed in range(3)]
    plain, through = ([a.text for a in vlm.caption(photos, method=name, max_tokens=20)] for name in ("plain", "crg"))
    assert through == plain


def test_the_trace_names_the_gated_heads(wrap):
    answer = wrap().ask(tiny.photo(0), method=veridical.CRG(k=2), max_tokens=6, trace=True)
    heads = [head for step in answer.trace for head in step["crg"]]
    assert {head["set"] for head in heads} == {"A", "B"}
    for head in heads:
        assert head["layer"] in (1, 2)
        assert 0 < head["vri"] < 1
        assert 0 < head["attention_share"] < 1
        assert (head["gate"] >= 0.5) == (head["set"] == "A")


@pytest.mark.real
def test_the_estimator_tracks_exact_ablation_on_a_real_model():
    vlm, method = veridical.load("HuggingFaceTB/SmolVLM-256M-Instruct", dtype="float32", detail="low"), veridical.CRG()
    layers, rng = method.layers(30), np.random.default_rng(0)

    def body(row):
        span = yield from row.context.span()
        probe, estimates = yield from method.estimate(row, span, layers)
        assert method.decision_score(row, probe.logits[0]) == vlm.model.yes_margin(probe.logits[0])
        heads = [divmod(index, 9) for index in rng.choice(len(layers) * 9, 32, replace=False)]
        ablations = []
        for layer, head, route in ((*head, route) for head in heads for route in (0, 1)):
            gates = torch.ones(1, len(layers), 9, 2, device=vlm.model.decoder.device)
            gates[0, layer, head, route] = 0
            ablations.append(replace(span, keep=False, edits=(RouteGates(layers, gates),)))
        yield ablations
        exact = vlm.model.yes_margin(probe.logits) - vlm.model.yes_margin(torch.cat([s.logits for s in ablations]))
        return np.array([estimates[head] for head in heads]), exact.view(32, 2).cpu().numpy()

    questions = [f"Is there a {thing} in the image? Answer yes or no." for thing in ("cup", "dog", "spoon", "fork")]
    pairs = list(vlm.scheduler.map(in_row(vlm, data.coffee(), question, body) for question in questions))
    estimated, exact = (np.concatenate(side) for side in zip(*pairs, strict=True))
    for route in (0, 1):
        print(
            np.corrcoef(estimated[:, route], exact[:, route])[0, 1], np.mean(estimated[:, route] * exact[:, route] > 0)
        )
        assert np.corrcoef(estimated[:, route], exact[:, route])[0, 1] > 0.8
        assert np.mean(estimated[:, route] * exact[:, route] > 0) > 0.8
