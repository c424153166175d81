"""Training, answering with the result, and export, through the commands."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, AutoProcessor

import veridical
from tests.oracle import stock_tokens, user
from tests.scaffold.conftest import record
from tests.tiny import photo
from veridical.files.adapters import WEIGHTS_FILE, read_form
from veridical.scaffold.dataset import read_records
from veridical.scaffold.targets import FIELDS, form_of, target_of
from veridical.scaffold.training import phase
from veridical.scaffold.training.run import Training
from veridical.scaffold.training.schedule import Phase, Schedule, plan

QUESTION = "Where is the mug?"


@pytest.fixture(scope="module")
def train(small_data, checkpoint):
    def run(out, edit=None, **options):
        records = [record.model_copy(update=edit) for record in read_records(small_data, "train")[:16]]
        Training(records, plan("auto", 16, epochs=6), checkpoint("idefics3"), "cpu", "float32", **options).run(out)
        return out

    return run


@pytest.fixture(scope="module")
def adapter(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("adapter"))


def test_a_run_that_was_cut_off_ends_with_the_same_weights(train, adapter, tmp_path, monkeypatch):
    monkeypatch.setattr(phase, "SAVE_EVERY", 2)
    steps = []

    def stumble(self, arguments, state, control, **_):
        steps.append(state.global_step)
        if len(steps) in (5, 13):
            raise KeyboardInterrupt

    monkeypatch.setattr(phase._Watcher, "on_step_end", stumble)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path)
        (tmp_path / ".training/1/checkpoint-99").mkdir(exist_ok=True)  # as a kill leaves one
    with pytest.raises(veridical.VeridicalError, match="seed was 42 and is now 1"):
        train(tmp_path, seed=1)
    with pytest.raises(veridical.VeridicalError, match="premises was"):
        train(tmp_path, edit={"premises": {"yak": False}})
    torch.testing.assert_close(load_file(train(tmp_path) / WEIGHTS_FILE), load_file(adapter / WEIGHTS_FILE))
    assert steps[4:6] == [5, 5] and not (tmp_path / ".training").exists()


def test_a_run_with_no_version_keeps_the_epochs_that_it_began_with(train, adapter, tmp_path):
    shutil.copytree(adapter, out := tmp_path / "copy")
    header = json.loads((path := out / "training.jsonl.settings.json").read_text())
    header["settings"]["phases"][0]["epochs"] /= 1.5
    path.write_text(json.dumps(header))
    with pytest.raises(veridical.VeridicalError, match="phases was"):
        train(out)
    del header["settings"]["training_version"], header["settings"]["premises"]
    path.write_text(json.dumps(header))
    assert (train(out) / WEIGHTS_FILE).read_bytes() == (adapter / WEIGHTS_FILE).read_bytes()
    assert json.loads(path.read_text()) == header


def test_two_processes_train_one_adapter(small_data, checkpoint, tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_port", "0", "--main_process_ip", "127.0.0.1", "-m", "veridical"]
    arguments = [
        "scaffold",
        "train",
        small_data,
        "--out",
        tmp_path,
        "--model",
        checkpoint("idefics3"),
        "--device",
        "cpu",
    ]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    with subprocess.Popen([*launch, *arguments], stderr=subprocess.PIPE, text=True, env=environment) as launcher:
        try:
            errors = launcher.communicate(timeout=500)[1]
        finally:
            launcher.terminate()  # unlike a kill, this reaches its workers
    assert launcher.returncode == 0, errors
    assert errors.count("The adapter is in") == 1
    assert all(weight.any() for weight in load_file(tmp_path / WEIGHTS_FILE).values())


@pytest.mark.parametrize("method", ["plain", "vcd", "icd+m3id", "crg", "opera(beams=2)"])
def test_any_method_is_held_to_the_schema(adapter, method):
    vlm = veridical.load(adapter=adapter, dtype="float32")
    stream = vlm.stream(photo(1), QUESTION, method=method, max_tokens=6)
    assert "".join(stream) == stream.answer.text and stream.answer.tokens <= 6
    reasoning = stream.answer.reasoning
    assert tuple(reasoning) == FIELDS[:3] and reasoning["reasoning_steps"][3].startswith("4. [Conclusion]: ")
    assert vlm.scheduler.cache.slots_in_use == 0


def test_descriptions_and_checks_skip_the_reasoning(adapter, checkpoint):
    vlm, settings = veridical.load(adapter=adapter), {"grounded.detector": checkpoint("OwlViT")}
    assert vlm.ask(photo(1), method="plain", max_tokens=3).reasoning is None
    assert vlm.check(photo(1), "A mug.", settings=settings).reasoning is None
    assert vlm.ask(photo(1), QUESTION, settings=settings, max_tokens=9).reasoning


@pytest.mark.parametrize("style", ["answer", "flat", "tagged"])
def test_the_other_forms_accept_their_own_targets(style, wrap, tmp_path):
    from veridical.engine.grammar import Grammar
    from veridical.engine.reasoning import _grammar

    vlm, item = wrap(), record(tmp_path / "a.png", answer="Here")
    vlm.form = form_of([item], style, "high")
    opening = target_of(item, style).text.partition("Here")[0].rstrip()
    assert Grammar(vlm.model, _grammar(vlm.form, "")).is_complete(vlm.model.tokenize(opening))
    fields = {"answer": [], "flat": ["reasoning"], "tagged": ["summary", "caption", "reasoning"]}
    assert list(vlm.ask(photo(0), QUESTION, method="plain", max_tokens=3).reasoning) == fields[style]


def test_an_export_answers_in_stock_transformers_as_the_adapter_does(command, checkpoint, tmp_path):
    photo(0).save(path := tmp_path / "a.png")
    item = record(path, answer='A "b"')
    schedule = Schedule((Phase(4, 150, 2e-2, "cosine", 0.1),), "answer", rank=32, dropout=0)
    Training([item], schedule, checkpoint("idefics3"), "cpu", "float32", "low", []).run(tmp_path / "adapter")
    assert (
        command("scaffold", "export", tmp_path / "adapter", "--out", tmp_path / "merged", "--dtype", "float32")[0] == 0
    )
    model, processor = (
        auto.from_pretrained(tmp_path / "merged") for auto in (AutoModelForImageTextToText, AutoProcessor)
    )
    tokens = stock_tokens(model, processor, [user(read_form(tmp_path / "merged").asking(QUESTION), photo(0))], 40)
    assert json.JSONDecoder().raw_decode(processor.decode(tokens))[0] == {"answer": 'A "b"'}
    for loading in (["--adapter", tmp_path / "adapter"], ["--model", tmp_path / "merged"]):
        assert command("ask", path, QUESTION, "--method", "plain", "--dtype", "float32", *loading)[1] == 'A "b"\n'
    assert command("scaffold", "export", tmp_path / "adapter", "--out", tmp_path / "merged")[0] == 2


def test_eval_scores_a_base_model_an_adapter_and_its_phases(command, small_data, adapter, checkpoint, tmp_path):
    common = ["scaffold", "eval", small_data, "--limit", 2, "--method", "plain", "--max-tokens", 4]
    base = json.loads(command(*common, "--json", "--blank", "--model", checkpoint("idefics3"))[1])
    assert base["questions"] == 2 and base["entity_f1"] is None and base["output_tokens"] == 4
    assert command(*common, "--adapter", adapter, "--phases", "--out", tmp_path / "a.jsonl")[1].count("graph F1") == 5
    assert len((tmp_path / "a-phase-3.jsonl").read_text().splitlines()) == 2


def test_a_wrong_or_damaged_adapter_is_one_line(command, adapter, checkpoint, tmp_path):
    photo(0).save(path := tmp_path / "a.png")
    assert "no adapter_config.json" in command("ask", path, "--adapter", tmp_path)[2]
    assert "does not fit" in command("ask", path, "--adapter", adapter, "--model", checkpoint("phi4_multimodal"))[2]
    shutil.copytree(adapter, tmp_path / "cut")
    (tmp_path / "cut" / WEIGHTS_FILE).write_bytes(b"12")
    assert command("ask", path, "--adapter", tmp_path / "cut")[0] == 2
