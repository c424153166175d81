"""The real lmms-eval, on tasks made here."""

import json

import pytest
import torch

import veridical
from tests import tiny
from tests.jobs.adapter import save_adapter
from tests.oracle import stock_inputs, stock_logits, user
from veridical.engine.scheduler import Scheduler
from veridical.errors import VeridicalError
from veridical.files.adapters import ReplyForm

pytest.importorskip("lmms_eval", reason="lmms-eval brings some 70 packages, so it is in its own extra and not in dev")

QUESTIONS = ["Is there a cat?", "What is on the street?", "Is the bus red?"]
CHOICES = ["cat", "a red bus on the street " * 25]  # the second is scored in several passes
HELPERS = """
from PIL import Image

def visuals(doc):
    return [Image.open(doc["photo"])]

def interleaved(doc):
    image, text = {"type": "image", "url": doc["photo"]}, {"type": "text", "text": doc["question"]}
    return [{"role": "user", "content": [text, image]}]

def video(doc):
    return [{"role": "user", "content": [{"type": "video", "url": "a.mp4"}]}]
"""
GENERATE = """
output_type: generate_until
generation_kwargs: {max_new_tokens: 6}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""
CHOOSE = """
output_type: multiple_choice
doc_to_choice: choices
metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]
"""


@pytest.fixture
def harness(tmp_path, checkpoint):
    """Runs a task with these lines of YAML, and gives the model's replies to each document."""
    from lmms_eval.evaluator import simple_evaluate
    from lmms_eval.tasks import TaskManager

    docs = [{"photo": str(tmp_path / f"{n}.png"), "question": text} for n, text in enumerate(QUESTIONS)]
    for number, doc in enumerate(docs):
        tiny.photo(number).save(doc["photo"])
    (tmp_path / "docs.json").write_text(json.dumps([doc | {"answer": "cat", "choices": CHOICES} for doc in docs]))
    (tmp_path / "helpers.py").write_text(HELPERS)
    data = {"data_files": {"test": str(tmp_path / "docs.json")}, "cache_dir": str(tmp_path / "cache")}

    def run(lines, arguments, family="llava", **options):
        (tmp_path / "local.yaml").write_text(
            f"task: local\ndataset_path: json\ndataset_kwargs: {json.dumps(data)}\ntest_split: test\n"
            f"doc_to_visual: !function helpers.visuals\ndoc_to_text: question\ndoc_to_target: answer\n{lines}"
        )
        results = simple_evaluate(
            model="veridical",
            model_args=f"model={checkpoint(family)},dtype=float32,device=cpu,detail=low,{arguments}",
            tasks=["local"],
            task_manager=TaskManager(include_path=str(tmp_path), include_defaults=False, model_name="veridical"),
            bootstrap_iters=0,
            **{"batch_size": 1, **options},
        )
        run.metrics = results["results"]["local"]
        return [sample["filtered_resps"] for sample in results["samples"]["local"]]

    return run


@pytest.mark.parametrize("simple", [False, True])
def test_a_task_runs_in_one_batch_under_a_method_and_an_adapter(harness, checkpoint, tmp_path, monkeypatch, simple):
    adapter = save_adapter(checkpoint("llava"), tmp_path / "adapter")
    waiting, step = [], Scheduler.step
    monkeypatch.setattr(Scheduler, "step", lambda self: waiting.append(len(self.queued)) or step(self))
    replies = harness(GENERATE, f"adapter={adapter},method=vcd,settings=vcd.alpha=9;vcd.beta=0", force_simple=simple)
    assert waiting[0] == len(QUESTIONS)

    def answers(adapter, method):
        vlm = veridical.load(checkpoint("llava"), adapter=adapter, dtype="float32", device="cpu", detail="low")
        return [vlm.ask(tiny.photo(n), text, method=method, max_tokens=6).text for n, text in enumerate(QUESTIONS)]

    method = "vcd(alpha=9,beta=0)"
    assert [*map(first, replies)] == answers(adapter, method)
    assert answers(None, method) != answers(adapter, method) != answers(adapter, "vcd")


def first(reply):
    return reply if isinstance(reply, str) else reply[0]


def test_an_adapter_reasons_and_only_its_answer_is_scored(harness, checkpoint, tmp_path):
    adapter = save_adapter(checkpoint("llava"), tmp_path / "adapter")
    ReplyForm(prompt="Look. {question}", opening="(?P<seen>cat|dog): ").write(adapter)
    vlm = veridical.load(checkpoint("llava"), adapter=adapter, dtype="float32", device="cpu", detail="low")
    answers = [vlm.ask(tiny.photo(n), text, method="plain", max_tokens=6) for n, text in enumerate(QUESTIONS)]
    assert all(answer.reasoning for answer in answers)
    assert [*map(first, harness(GENERATE, f"adapter={adapter},method=plain"))] == [answer.text for answer in answers]


def test_an_image_keeps_its_place_in_the_text(harness, load_stock):
    replies = harness(GENERATE + "doc_to_messages: !function helpers.interleaved", "method=plain")
    model, processor = load_stock("llava")
    for number, (question, reply) in enumerate(zip(QUESTIONS, replies, strict=True)):
        content = [{"type": "text", "text": question}, {"type": "image", "image": tiny.photo(number)}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        tokens = model.generate(**inputs, max_new_tokens=6, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        assert first(reply) == processor.decode(tokens, skip_special_tokens=True).rstrip("\ufffd").strip()


@pytest.mark.parametrize("family", ["llava", "qwen2_5_vl"])
def test_likelihoods_are_the_stock_models(harness, load_stock, wrap, family):
    replies = harness(CHOOSE, "detail=high", family, force_simple=True)
    (model, processor), ours = load_stock(family), wrap(family).model
    inputs = stock_inputs(processor, [user(QUESTIONS[1], tiny.photo(1))])
    for choice, (loss, greedy) in zip(CHOICES, replies[1], strict=True):
        tokens = ours.tokenize(ours.reply_frame.lead + choice)
        logs = torch.stack([stock_logits(model, inputs, tokens[:n]) for n in range(len(tokens))]).log_softmax(-1)
        assert -loss == pytest.approx(float(logs[range(len(tokens)), tokens].sum()), rel=1e-4)
        assert greedy == (logs.argmax(-1).tolist() == tokens)
    assert len(tokens) > 128
    assert harness.metrics["acc,none"] == 1  # the short choice is by far the likelier


@pytest.mark.parametrize(
    ("lines", "arguments", "cause"),
    [
        (GENERATE, "pretrained=smol", "Unknown model argument 'pretrained'"),
        (GENERATE, "method=vcd,settings=vcd.alpha", "'vcd.alpha' has no value"),
        (GENERATE.replace("6}", "6, num_beams: 2}"), "method=plain", "asks for beams"),
        (GENERATE + "doc_to_messages: !function helpers.video", "method=plain", "This task has video"),
        (CHOOSE, "method=vcd", "use method=plain"),
    ],
    ids=["argument", "setting", "beams", "video", "likelihood"],
)
def test_what_cannot_be_honoured_is_refused(harness, lines, arguments, cause):
    with pytest.raises(VeridicalError, match=cause):
        harness(lines, arguments, force_simple=lines == CHOOSE)
