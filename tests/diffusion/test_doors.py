import errno
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from veridical import diffusion
from veridical.cli.diffusion import app
from veridical.diffusion import Question, read_traces
from veridical.errors import VeridicalError

QUESTIONS = [Question(f"{n:02}", f"Is {n * n} [Y]?", ("x",)) for n in range(10)]


@pytest.fixture
def model(checkpoint):
    return diffusion.load(checkpoint("bert"), dtype="float32", batch_size=3)


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_an_interrupted_collection_finishes_with_each_trace_once(model, tmp_path, monkeypatch):
    model.collect(QUESTIONS, tmp_path / "whole")
    model.collect(QUESTIONS[:5], tmp_path / "parts")
    journal = tmp_path / "parts" / "traces.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])  # as a kill leaves it

    def disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises((OSError, VeridicalError), match="space"):
        patch.setattr("pathlib.Path.replace", disk_full)
        model.collect(QUESTIONS, tmp_path / "parts")

    assert model.collect(QUESTIONS, tmp_path / "parts").new == 6
    whole, parts = read_traces(tmp_path / "whole"), read_traces(tmp_path / "parts")
    assert parts.rows == whole.rows and [row.id for row in parts.rows] == [question.id for question in QUESTIONS]
    torch.testing.assert_close(parts.signals.tensors(), whole.signals.tensors(), atol=1e-3, rtol=0)


def test_resuming_with_other_settings_or_questions_is_refused(model, checkpoint, tmp_path):
    model.collect(QUESTIONS[:2], tmp_path)
    with pytest.raises(VeridicalError, match="steps was 6 and is now 3"):
        diffusion.load(checkpoint("bert"), dtype="float32", steps=3).collect(QUESTIONS, tmp_path)
    with pytest.raises(VeridicalError, match="under the id '00'"):
        model.collect([replace(QUESTIONS[0], text="Another?")], tmp_path)


def test_two_runs_cannot_share_a_folder(model, tmp_path):
    with pytest.raises(VeridicalError, match="another run"):
        model.collect(QUESTIONS, tmp_path, progress=lambda *_: model.collect(QUESTIONS, tmp_path))


def test_progress_counts_from_what_is_done_and_starts_after_any_refusal(model, tmp_path):
    shown = []

    def progress(items, label, total, done):
        shown.append((total, done, len(list(items))))
        return ()

    model.collect(QUESTIONS[:4], tmp_path)
    with pytest.raises(VeridicalError, match="shorten"):
        model.collect([Question("long", "a" * 200, ("x",))], tmp_path, progress=lambda *_: pytest.fail("shown"))
    model.collect(QUESTIONS, tmp_path, progress=progress)
    assert shown == [(10, 4, 6)]


@pytest.mark.parametrize(
    ("option", "message"),
    [("--steps=0", "steps is 0"), ("--set=order=best", "Unknown order"), ("--set=top_k", "top_k")],
)
def test_a_bad_setting_does_not_wait_for_the_model(tmp_path, option, message):
    with pytest.raises(VeridicalError, match=message):
        run("ask", "Why?", "--model", tmp_path, option)


def test_a_file_of_any_name_is_read_and_a_long_question_is_no_file(checkpoint, tmp_path):
    (tmp_path / "q.txt").write_text("question\nWhy?\nHow?\n")
    loading = ("--model", checkpoint("bert"), "--json")
    records = map(json.loads, run("ask", tmp_path / "q.txt", *loading).splitlines())
    assert [record["question"] for record in records] == ["Why?", "How?"]
    with pytest.raises(VeridicalError, match="shorten the question"):
        run("ask", "What is " * 40 + "package.json", *loading)


def test_the_batch_shrinks_when_memory_runs_out(model, monkeypatch):
    run_batch = model.backbone.run

    def small_device(questions, *rest):
        if len(questions) > 1:
            raise torch.OutOfMemoryError
        run_batch(questions, *rest)

    monkeypatch.setattr(model.backbone, "run", small_device)
    assert [reply.id for reply in model.ask_all(QUESTIONS)] == [question.id for question in QUESTIONS]


def test_without_a_detector_the_risk_is_uncalibrated(model, checkpoint):
    assert "uncalibrated" in run("ask", "Why?", "--model", checkpoint("llada"), "--length", 4, "--set", "order=random")
    assert not model.ask("Why?").calibrated
    with pytest.raises(VeridicalError, match="--detector"):
        model.ask("Why?", max_error=0.1)


def test_the_commands_from_questions_to_an_abstaining_answer(model, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    replies = list(model.ask_all(f"Is {n * n} [Y]?" for n in range(70)))
    # Whatever the random model says to every second question is accepted.
    rows = [{"question": r.question, "answers": [r.text if n % 2 else "nonsense"]} for n, r in enumerate(replies)]
    (tmp_path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    loading = ("--model", checkpoint("bert"), "--dtype", "float32")

    assert "20 traces (20 new)" in run("collect", "q.jsonl", "--out", "traces", "--limit", 20, *loading)
    assert "70 traces (50 new)" in run("collect", "q.jsonl", "--out", "traces", *loading)
    run("train", "traces", "--out", "detector")
    report = json.loads(run("eval", "traces", "--detector", "detector", "--quick", "--json", "--plot", "coverage.svg"))
    assert report["traces"] + report["skipped"] == 70 and {"dynhd", "tre"} < report["auroc"].keys()
    assert "logistic_question" in run("eval", "traces", "--detector", "detector", "--quick")
    assert "share of questions answered" in (tmp_path / "coverage.svg").read_text()

    asking = ("--detector", "detector", "--dtype", "float32", "--json")
    records = [json.loads(line) for line in run("ask", "q.jsonl", *asking).splitlines()]
    assert [record["text"] for record in records] == [reply.text for reply in replies]
    assert all(record["calibrated"] and 0 < record["risk"] < 1 for record in records)
    record = json.loads(run("ask", r"Is $\oops$ [Y]?", *asking, "--max-error", 0.01, "--plot", "answer.svg"))
    assert record["abstained"] and record["text"] is None and record["withheld"]
    assert "a right answer" in (tmp_path / "answer.svg").read_text()
    hopeless = CliRunner().invoke(app, ["ask", "Why?", *asking, "--max-error", "0.01"])
    assert "every answer is withheld" in hopeless.stderr
    with pytest.raises(VeridicalError, match="already exists"):
        run("ask", "Why?", *asking, "--plot", "answer.svg")
    with pytest.raises(VeridicalError, match="length was 6 and is now 4"):
        run("ask", "Why?", *asking, "--length", 4)


def test_help_and_question_files_need_no_torch():
    code = "import sys, veridical.cli.diffusion, veridical.diffusion.questions; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.real
def test_modernbert_knows_a_capital_and_doubts_an_invented_one():
    known, invented = diffusion.load(length=1, steps=1).ask_all(
        ["The capital of France is [Y].", "The capital of Vorbleglim is [Y]."]
    )
    assert known.text == "Paris" and known.risk < invented.risk
