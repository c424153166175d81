import csv
import json
import subprocess
import sys

import pytest

from tests import tiny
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
        (["photos/a.jpg", "--method", "best"], "Unknown method 'best'"),
        (["photos/a.jpg", "--set", "plain.alpha"], "METHOD.KEY=VALUE"),
        (["photos/a.jpg", "--model", "photos"], "Cannot load the model 'photos'"),
        (["photos/a.jpg", "--device", "gpu"], "device 'gpu'"),
        (["photos/a.jpg", "--dtype", "int3"], "dtype 'int3'"),
        (["photos/a.jpg", "--detail", "most"], "detail 'most'"),
        (["photos/a.jpg", "--max-tokens", "0"], "max_tokens"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, arguments, cause):
    status, out, errors = run("ask", *arguments)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_caption_goes_past_a_broken_photo_and_resumes_from_elsewhere(run, folder, monkeypatch):
    (folder / "photos/broken.jpg").write_bytes(b"")
    status, _, errors = run("caption", "photos", "--out", "out.jsonl")
    first = records(folder / "out.jsonl")
    assert (status, ["error" in record for record in first]) == (1, [False, False, True, False])
    assert "1 failed" in errors

    tiny.photo(9).save(folder / "photos/broken.jpg")
    monkeypatch.chdir(folder / "photos")
    assert run("caption", ".", "--out", "../out.jsonl")[0] == 0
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


def test_help_loads_no_torch():
    code = "import sys, veridical.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
