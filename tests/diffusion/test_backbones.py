import json
import shutil
import sys
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.diffusion import tiny
from veridical import diffusion
from veridical.diffusion import backbones
from veridical.diffusion.backbones import load_backbone
from veridical.diffusion.backbones.masked import MaskedBackbone
from veridical.diffusion.sampler import Sampler
from veridical.errors import VeridicalError

QUESTION = "Who wrote Émile?"
PROMPT_IDS = [257, 54, 71, 78, 220, 86, 81, 78, 83, 68, 220, 127, 231, 76, 72, 75, 68, 30, 258, 257]

# What LLaDA's and Dream's own code gave for these checkpoints under transformers 4.46.3: the logits of the tokens 0,
# 100 and 200 at six masks (Dream's after its shift), and the answers of their own samplers.
AUTHORS_LOGITS = {
    "llada": [
        [1.2032, -3.8113, 0.0512],
        [1.1749, -1.5922, 0.3668],
        [2.5783, -0.4055, -1.0068],
        [1.5559, -0.86, 0.1175],
        [1.199, -1.1141, 1.9472],
        [1.8843, -1.662, 1.427],
    ],
    "dream": [
        [-2.5019, 0.2486, -0.0975],
        [1.9789, -0.7821, 1.4744],
        [-0.4209, 0.4291, 0.8199],
        [0.7291, 0.0185, -0.4242],
        [-0.291, 2.5185, -1.4268],
        [1.5017, 0.9973, -0.1087],
    ],
}
AUTHORS_ANSWERS = [
    ("llada", Sampler(8, 8), [10, 138, 34, 194, 193, 29, 86, 138]),
    ("llada", Sampler(8, 6, block_length=4, guidance=1.5), [29, 98, 194, 194, 214, 209, 86, 208]),
    ("dream", Sampler(8, 12, "maskgit_plus"), [210, 147, 58, 202, 62, 251, 58, 90]),
    ("dream", Sampler(8, 12, "topk_margin"), [210, 147, 58, 202, 62, 251, 58, 90]),
    ("dream", Sampler(8, 12, "entropy"), [210, 147, 162, 208, 62, 251, 232, 15]),
]


@pytest.mark.parametrize("family", AUTHORS_LOGITS)
@pytest.mark.parametrize("neighbours", [[], ["A longer question, which pads the first one?"]])
def test_logits_match_the_authors_code(backbone, family, neighbours):
    model = backbone(family)
    assert model.encode(QUESTION, 6) == (PROMPT_IDS, [])
    logits = model.predict(model.canvas([QUESTION, *neighbours], 6)).logits
    torch.testing.assert_close(logits[0, :, [0, 100, 200]], torch.tensor(AUTHORS_LOGITS[family]), atol=2e-4, rtol=0)


@pytest.mark.parametrize(("family", "sampler", "expected"), AUTHORS_ANSWERS)
def test_answers_match_the_authors_samplers(backbone, family, sampler, expected):
    steps = []
    backbone(family).run([QUESTION], sampler, [0], steps.append)
    assert steps[-1].tokens[0].tolist() == expected


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "albert", "electra", "modernbert"])
def test_any_masked_model_gives_its_stock_logits(backbone, family):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(family, vocab_size=tiny.VOCABULARY, pad_token_id=tiny.END, **sizes)
    stock = transformers.AutoModelForMaskedLM.from_config(config).eval()
    model = MaskedBackbone(stock, backbone("bert").tokenizer)
    canvas = model.canvas(["A [Y] b", "Something longer [Y]."], 3)
    prediction = model.predict(canvas)
    assert not any(module._forward_hooks for module in stock.modules())
    expected = stock(input_ids=canvas.ids[:1, canvas.present[0]], output_hidden_states=True)
    torch.testing.assert_close(prediction.logits[0], expected.logits[0, 1:4], atol=1e-4, rtol=0)
    if family != "modernbert":  # it normalises the last state that it reports
        torch.testing.assert_close(prediction.states[0], expected.hidden_states[2][0, 1:4], atol=1e-4, rtol=0)


def test_a_slot_is_filled_in_place_and_a_plain_question_is_followed_by_its_answer(backbone):
    model = backbone("bert")
    assert [*map(model.text, model.encode("Paris is in [Y], they say.", 2))] == ["Paris is in", ", they say."]
    assert [*map(model.text, model.encode("Where?", 2))] == ["Where? Answer:", "."]


@pytest.mark.parametrize(
    ("question", "message"), [("[Y] or [Y]", "one .Y."), ("a <|mask|>", "one .Y."), ("a" * 200, "reads 128")]
)
def test_unusable_questions_are_refused(backbone, question, message):
    with pytest.raises(VeridicalError, match=message):
        backbone("bert").width(question, 6)


def test_an_answer_stops_at_its_end_token(backbone):
    assert backbone("dream").answer_length([5, 6, tiny.END_OF_TURN, 7, tiny.END]) == 2


@pytest.mark.parametrize(("change", "message"), [({"alibi": True}, "alibi"), ({"model_type": "gpt2"}, "no diffusion")])
def test_other_architectures_are_refused(checkpoint, tmp_path, change, message):
    shutil.copytree(checkpoint("llada"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text(json.dumps(tiny.LLADA_CONFIG | change))
    with pytest.raises(VeridicalError, match=message):
        load_backbone(str(tmp_path))


def test_one_file_adds_a_family(checkpoint, backbone, tmp_path, monkeypatch, request):
    shutil.copytree(checkpoint("llada"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text(json.dumps(tiny.LLADA_CONFIG | {"model_type": "My-Model"}))
    (tmp_path / "my_model.py").write_text("from veridical.diffusion.backbones.llada import load")
    monkeypatch.setattr(backbones, "__path__", [*backbones.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop(f"{backbones.__name__}.my_model", None))
    assert load_backbone(str(tmp_path), "cpu", "float32").weights == backbone("llada").weights


def test_a_missing_weight_is_never_left_random(checkpoint, tmp_path):
    shutil.copytree(checkpoint("llada"), tmp_path, dirs_exist_ok=True)
    weights = load_file(checkpoint("llada") / "model.safetensors")
    del weights["model.transformer.ff_out.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(VeridicalError, match="lm_head"):
        load_backbone(str(tmp_path))


def test_a_fingerprint_follows_the_weights_and_not_the_dtype(checkpoint, backbone):
    assert load_backbone(str(checkpoint("dream")), "cpu", "bfloat16").weights == backbone("dream").weights
    assert backbone("dream").weights != backbone("llada").weights


def test_gemma_is_watched_without_being_changed(checkpoint, backbone):
    model, steps = backbone("gemma"), []
    sampler = replace(model.default_sampler, length=16, steps=3)
    model.run([QUESTION], sampler, [7], steps.append)
    stock = transformers.DiffusionGemmaForBlockDiffusion.from_pretrained(checkpoint("gemma"))
    torch.manual_seed(7)
    expected = stock.generate(torch.tensor([PROMPT_IDS]), max_new_tokens=16, max_denoising_steps=3).sequences
    assert [step.offset for step in steps] == [0, 0, 0, 8, 8, 8]
    assert torch.cat([steps[2].tokens, steps[5].tokens], 1).equal(expected[:, len(PROMPT_IDS) :])


def test_gemma_traces_span_its_canvases(checkpoint):
    model = diffusion.load(checkpoint("gemma"), length=16, steps=3, question_pass=True)
    (_, _, signals), _ = model.trace([diffusion.Question("1", QUESTION), diffusion.Question("2", "Why?")])
    assert signals.entropy.shape == (1, 6, 16)
    assert signals.revealed_at[0, :8].max() < 3 <= signals.revealed_at[0, 8:].min()
    with pytest.raises(VeridicalError, match="multiple"):
        diffusion.load(checkpoint("gemma"), length=6)
