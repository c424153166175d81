import csv
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.metadata import version

import pytest
import torch
import transformers as tf

from tests import tiny
from veridical.engine import scheduler
from veridical.models.vision_language import MAX_PROMPT_CHARACTERS
from veridical.report.terminal import printable


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    for seed, name in enumerate(["a.jpg", "a.png", "more/b c.png"]):
        tiny.photo(seed).save(tmp_path / "photos" / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(command, checkpoint, folder):
    options = ["--model", checkpoint("idefics3"), "--dtype", "float32", "--method", "plain", "--max-tokens", 8]
    return lambda verb, *arguments: command(verb, *options, *arguments)


def records(path):
    return sorted((json.loads(line) for line in path.read_bytes().splitlines()), key=lambda record: record["image"])


def test_ask_streams_the_text_of_its_record(run):
    status, out, _ = run("ask", "photos/a.png", "A cat?", "--json")
    record = json.loads(out)
    assert status == 0
    assert list(record) == ["image", "text", "finish_reason", "tokens", "seconds", "risk", "claims", "removed"]
    assert (record["image"], record["finish_reason"], record["tokens"]) == ("photos/a.png", "length", 8)
    assert run("ask", "photos/a.png", "A cat?")[1] == printable(record["text"]) + "\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg"),
        (["photos"], "veridical caption"),
        (["photos/a.jpg", "--method", "vcd", "--set", "v_c_d.alpha=1"], "or name vcd"),
        (["photos/a.jpg", "--method", "best"], "Unknown method 'best'"),
        (["photos/a.jpg", "--set", "plain.alpha"], "METHOD.KEY=VALUE"),
        (["photos/a.jpg", "--model", "photos"], "Cannot load the model 'photos'"),
        (["photos/a.jpg", "--device", "gpu"], "device 'gpu'"),
        (["photos/a.jpg", "--dtype", "int3"], "dtype 'int3'"),
        (["photos/a.jpg", "--detail", "most"], "detail 'most'"),
        (["photos/a.jpg", "--max-tokens", "0"], "max_tokens"),
        (["photos/a.jpg", "--method", "dlc", "--set", "dlc.alfa=1"], "alfa"),
        (["photos/a.jpg", "z" * (MAX_PROMPT_CHARACTERS + 1)], "1,000,000"),
        (["red\x1b[31m.jpg"], "red\\x1b[31m.jpg"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, arguments, cause):
    status, out, errors = run("ask", *arguments)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_a_text_only_model_is_one_line(run):
    tf.LlamaConfig().save_pretrained("llama")
    status, _, errors = run("ask", "photos/a.jpg", "--model", "llama")
    assert (status, errors) == (2, "veridical: This llama model reads no images; choose a vision-language model.\n")


def test_a_letter_that_the_outputs_encoding_lacks_is_spelt_out(command, checkpoint, folder, monkeypatch):
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    options = ["--model", checkpoint("idefics3"), "--set", f"grounded.detector={checkpoint('OwlViT')}"]
    assert command("check", "photos/a.jpg", "It says \u732b.", *options)[0] == 0
    assert b"It says \\u732b." in pipe.buffer.getvalue()


def test_the_batch_shrinks_when_memory_runs_out(run, folder, monkeypatch):
    def within_memory(spans, *rest):
        sizes.append(len(spans))
        if len(spans) > 1:
            raise torch.OutOfMemoryError
        return run_spans(spans, *rest)

    class AtOnce(ThreadPoolExecutor):  # so that the photos surely share a pass
        def submit(self, function):
            wait([future := super().submit(function)])
            return future

    sizes, run_spans = [], scheduler.run_spans
    monkeypatch.setattr(scheduler, "ThreadPoolExecutor", AtOnce)
    run("caption", "photos", "--out", "roomy.jsonl")
    monkeypatch.setattr(scheduler, "run_spans", within_memory)
    assert run("caption", "photos", "--out", "tight.jsonl")[0] == 0
    assert max(sizes) > 1
    for roomy, tight in zip(records(folder / "roomy.jsonl"), records(folder / "tight.jsonl"), strict=True):
        assert tight["text"] == roomy["text"]


def test_check_resumes_from_elsewhere_and_refuses_other_settings(command, checkpoint, folder, monkeypatch):
    (folder / "texts.csv").write_text("image,text\na.jpg,A cat.\nmore/b c.png,A dog.\n")
    options = ["--model", checkpoint("idefics3"), "--set", f"grounded.detector={checkpoint('OwlViT')}"]
    assert command("check", "--captions", "texts.csv", "--images", "photos", "--out", "out.jsonl", *options)[0] == 0
    (out := folder / "out.jsonl").write_bytes(out.read_bytes()[:-9])
    monkeypatch.chdir("photos")
    again = ["check", "--captions", "../texts.csv", "--images", ".", "--out", "../out.jsonl", *options]
    assert command(*again)[0] == 0
    assert [record["text"] for record in records(out)] == ["A cat.", "A dog."]
    assert "strictness was" in command(*again, "--set", "grounded.strictness=0.9")[2]


def test_caption_goes_past_a_broken_photo_and_resumes_from_elsewhere(run, folder, monkeypatch):
    (folder / "photos/broken.jpg").write_bytes(b"")
    status, _, errors = run("caption", "photos", "--out", "out.jsonl")
    first = records(folder / "out.jsonl")
    assert (status, ["error" in record for record in first]) == (1, [False, False, True, False])
    assert "1 failed" in errors

    tiny.photo(9).save(folder / "photos/broken.jpg")
    monkeypatch.chdir(folder / "photos")
    status, _, errors = run("caption", ".", "--out", "../out.jsonl")
    assert status == 0
    assert "4 done, in ../out.jsonl. 3 of them were there already." in errors
    second = records(folder / "out.jsonl")
    assert [record for record in second if record not in first] == [second[2]]
    assert second[2]["text"] == json.loads(run("ask", "broken.jpg", "--json")[1])["text"]
    status, _, errors = run("caption", ".", "--out", "../out.jsonl", "--prompt", "A cat?")
    assert status == 2
    assert "prompt was" in errors


def test_sidecars_are_not_shared_and_spare_the_users_files(run, folder):
    own = folder / "photos/more/b c.txt"
    own.write_text("mine")
    assert run("caption", "photos", "--out", "out.jsonl", "--sidecar")[0] == 2
    assert own.read_text() == "mine"
    assert run("caption", "photos", "--out", "out.jsonl", "--sidecar", "--overwrite")[0] == 0
    (folder / "photos/a.png.txt").unlink()
    assert run("caption", "photos", "--out", "out.jsonl", "--sidecar")[0] == 0
    written = [(folder / "photos" / name).read_bytes().decode() for name in ("a.jpg.txt", "a.png.txt", "more/b c.txt")]
    assert written == [record["text"] + "\n" for record in records(folder / "out.jsonl")]


def test_a_table_gives_each_photo_its_prompts_and_csv_comes_out(run, folder):
    (folder / "photos/asks.csv").write_text("ID;Image;Prompt\n7;a.jpg;A cat?\n8;a.jpg;A dog?\n9;more/b c.png;\n")
    assert run("caption", "photos/asks.csv", "--out", "out.csv", "--prompt", "A bus?")[0] == 0
    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["id"]: row["prompt"] for row in csv.DictReader(file)} == {
            "7": "A cat?",
            "8": "A dog?",
            "9": "A bus?",
        }
    again = ("caption", "photos/asks.csv", "--out", "out.csv", "--prompt", "A bus?")
    assert run(*again)[0] == 0
    (folder / "out.csv").write_text("edited")
    assert run(*again)[0] == 2
    assert (folder / "out.csv").read_text() == "edited"


def test_the_version_and_the_short_help(command):
    assert command("--version")[:2] == (0, f"veridical {version('veridical')}\n")
    assert command("caption", "-h")[1] == command("caption", "--help")[1] != ""


def test_a_hook_that_returns_its_logits_is_refused(run, folder):
    hook = "def rescale(self, step): return -step.logits"
    (folder / "own.py").write_text(f"import veridical\nclass Own(veridical.Method):\n    {hook}\n")
    status, _, errors = run("ask", "photos/a.jpg", "--method", "own.py:Own")
    assert (status, "assign them to step.logits" in errors) == (2, True)


def test_help_loads_no_torch():
    code = "import sys, veridical.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
