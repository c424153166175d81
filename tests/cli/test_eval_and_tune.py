import json
import re
from pathlib import Path

import pytest

from tests import tiny
from tests.bench import Bench
from tests.oracle import stock_inputs, stock_logits, user
from veridical.catalog import resolve
from veridical.models.families.common import Family

OWN = """
import veridical

@veridical.settings
class Lean(veridical.Method):
    ranges = {"bias": (-40.0, 40.0)}
    bias: float = 0.0

    def rescale(self, step):
        yes, _ = step.row.model.yes_no_tokens
        step.logits = step.logits.clone()
        step.logits[yes] += self.bias

@veridical.settings
class Says(veridical.Method):
    text: str = "cat dog bus street"

    def rescale(self, step):
        model = step.row.model
        script = [*model.tokenizer.encode(self.text, add_special_tokens=False), *model.end_tokens]
        step.logits = step.logits.clone()
        step.logits[script[len(step.row.tokens)]] += 1000
"""


@pytest.fixture
def bench(tmp_path, command, checkpoint, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    return Bench(tmp_path, command, checkpoint("llava"))


def test_eval_names_what_is_lacking_first_and_the_answers_that_it_leaves_out(bench):
    errors = bench.run("eval", "chair", "--methods", "vcd")[2]
    assert errors.index("no synonyms.txt") < errors.index("Answering")
    assert "also holds vcd.jsonl" in bench.run("eval", "chair", "--methods", "icd")[2]
    assert "also holds" not in bench.run("eval", "chair", "--methods", "icd,vcd")[2]


def test_one_method_runs_under_two_settings_beside_greedy(bench):
    runs = bench.eval("chair", "vcd,vcd(alpha=3,noise_step=900),sid+pai", "--set", "vcd.alpha=2")
    assert [name for name, run in runs.items() if not run["control_for"]] == [
        *("plain", "vcd", "vcd(alpha=3,noise_step=900)", "sid+pai")
    ]
    assert [runs[name]["settings"]["methods"]["vcd"]["alpha"] for name in runs if name.startswith("vcd")] == [2, 3]
    assert "This run covers 4 images, of the data's 5." in bench.report["warnings"]
    assert {"report.html", "report.tex", "sid+pai.jsonl"} < {path.name for path in (bench.folder / "out").iterdir()}


def test_a_protocol_that_samples_brings_its_controls(bench, checkpoint):
    scorer = f"dlc.scorer={checkpoint('Siglip')}"
    runs = bench.eval("chair", "dlc,opera(beams=2)", "--protocol", "dlc", "--set", scorer, "--limit", 2)
    cooled = "plain cooled to 0.25, for dlc"
    temperatures = {name: run["settings"]["temperature"] for name, run in runs.items() if run["settings"]}
    assert temperatures == {"plain": 0, "plain sampled": 1, "dlc": 1, "opera(beams=2)": 0, cooled: 0.25}
    assert cooled in runs["dlc"]["differences"]
    assert runs["dlc"]["settings"]["seed"] == 42
    assert "This run covers 2 images, of the protocol's 500." in bench.report["warnings"]


def test_margins_are_the_methods_own_and_questions_share_a_photo(bench, load_stock, monkeypatch):
    encode, calls = Family.encode, []
    monkeypatch.setattr(Family, "encode", lambda *given: calls.append(1) or encode(*given))
    runs = bench.eval("pope", "own.py:Lean(bias=2),vcd(beta=1)", "--limit", 2, "--prompt", "{question} Yes?")
    assert len(calls) == 2 + 2 + 1  # two photos for all runs; vcd also sees them noised, and one in its warm-up
    assert all("auroc" in run["figures"] for run in runs.values())
    plain, leaning = (bench.records(next(Path("out").glob(f"{name}*.jsonl"))) for name in ("plain", "own"))
    assert len(plain) == 12
    assert [r["margin"] - 2 for r in leaning] == pytest.approx([r["margin"] for r in plain], abs=1e-4)

    (model, processor), record = load_stock("llava"), plain[0]
    assert record["asked"].endswith("in the image? Yes?")
    logits = stock_logits(
        model, stock_inputs(processor, [user(record["asked"], tiny.photo(int(record["image"][:12])))])
    )
    words = {
        word: processor.tokenizer.encode(word)[1] for word in ("Yes", "yes", " Yes", " yes", "No", "no", " No", " no")
    }
    yes, no = (logits[[*{t for word, t in words.items() if end in word}]].logsumexp(0) for end in ("es", "o"))
    assert record["margin"] == pytest.approx(float(yes - no), abs=1e-3)
    assert len({r["seconds"] for r in plain}) == 1 < len({r["latency"] for r in plain})


def test_an_unreadable_photo_is_left_out_and_tried_again(bench):
    photo = bench.folder / "photos" / f"{2:012}.png"
    whole = photo.read_bytes()
    photo.write_bytes(whole[:60])
    status, printed, errors = bench.run("eval", "chair", "--methods", "plain")
    assert (status, len(json.loads(printed)["images"])) == (1, 3)
    assert "1 failed" in errors
    photo.write_bytes(whole)
    bench.eval("chair", "plain")
    assert len(bench.records("out/plain.jsonl")) == len(bench.report["images"]) == 4


@pytest.mark.parametrize("text", ["\ufeff1\r\n\r\nCOCO_val2014_000000000003.jpg \r\n", "Image_ID;Note\n3;a\n1;b\n"])
def test_ids_fix_the_images(bench, text):
    path = bench.folder / ("chosen.csv" if ";" in text else "chosen.txt")
    path.write_text(text)
    bench.eval("chair", "plain", "--ids", path)
    assert bench.report["images"] == [f"{1:012}.png", f"{3:012}.png"]


def test_mistakes_are_named_before_a_model_loads(bench):
    Path("ids.txt").write_text("1\n5\n")
    Path("broken.py").write_text("import veridical\nveridical.nothing\n")
    Path("odd.json").write_text("[]")
    for verb, benchmark, words, cause in [
        ("eval", "chair", "--methods vcd --ids ids.txt", "such as '5'"),
        ("eval", "chair", "--methods vcd --set sid.alpha=1", "sid, which is not in use"),
        ("eval", "chair", "--methods vcd(alpha)", "has no value"),
        ("eval", "chair", "--methods vcd --protocol best", "no protocol 'best'"),
        ("eval", "chair", "--methods vcd --images nowhere", "not a folder"),
        ("eval", "chair", "--methods vcd --out .", "not from an earlier eval"),
        ("eval", "chair", "--methods own.py:Leen", "its methods are: Lean, Says"),
        ("eval", "chair", "--methods broken.py:Mine", "line 2: AttributeError"),
        ("eval", "chair", "--methods odd.json", "holds no tuned method"),
        ("eval", "pope", "--methods vcd --prompt Hello", "{question}"),
        ("tune", "chair", "--method plain", "no setting to search"),
        ("tune", "chair", "--method vcd --search vcd.beta=0:2", "vcd.beta cannot be '2'"),
        ("tune", "chair", "--method vcd --search vcd.beta=1", "is no range"),
        ("tune", "chair", "--method vcd --limit 4", "No images are left"),
        ("tune", "chair", "--method vcd --out odd.json", "already exists"),
    ]:
        status, _, errors = bench.run(verb, benchmark, "--model", "nowhere", *words.split(), out="new.json")
        assert (status, errors.count("\n")) == (2, 1)
        assert cause in errors


def test_tune_finds_the_best_on_some_images_and_reports_on_others(bench, monkeypatch):
    words = ["--method", "own.py:Says", "--search", "says.text=cat dog bus,Nothing", "--trials", 4, "--max-tokens", 12]
    assert bench.run("tune", "chair", *words, out="tuned.json")[0] == 0
    tuned = json.loads(Path("tuned.json").read_text())
    assert len(tuned["search_images"]) == len(set(tuned["held_out_images"]) - set(tuned["search_images"])) == 2
    assert {trial["figures"]["chair_s"] for trial in tuned["trials"]} == {0, 1}
    assert tuned["held_out"]["says"]["chair_s"]["value"] == 1

    bench.run("tune", "chair", *words, "--metric", "recall", "--overwrite", out="by-recall.json")
    assert resolve("by-recall.json")[0].text == "cat dog bus street"
    monkeypatch.chdir("photos")
    model = bench.options[bench.options.index("--model") + 1]
    assert bench.command("ask", f"{1:012}.png", "--model", model, "--method", "../tuned.json")[1] == "Nothing\n"


def test_tune_resumes_with_no_model_and_leaves_fixed_settings_alone(bench, monkeypatch):
    words = ["--method", "vcd(alpha=2)", "--trials", 2, "--limit", 1, "--held-out", 1]
    assert bench.run("tune", "pope", *words, out="tuned.json")[0] == 0
    first = Path("tuned.json").read_text()
    assert set(json.loads(first)["trials"][1]["settings"]) == {"vcd.beta", "vcd.noise_step"}
    assert resolve("tuned.json")[0].alpha == 2
    Path("tuned.json").unlink()
    monkeypatch.delattr("veridical.api.load")
    assert bench.run("tune", "pope", *words, out="tuned.json")[0] == 0
    assert Path("tuned.json").read_text() == first


def test_a_changed_method_file_does_not_resume(bench):
    bench.eval("chair", "own.py:Lean", "--limit", 1)
    Path("own.py").write_text(OWN.replace("+= self", "-= self"))
    assert "code_sha256 was" in bench.run("eval", "chair", "--methods", "own.py:Lean", "--limit", 1)[2]


def test_the_manuals_own_methods_run(bench):
    manual = (Path(__file__).parents[2] / "docs" / "own-method.md").read_text()
    Path("my_methods.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    bench.eval("chair", "my_methods.py:Fresh(penalty=-9),my_methods.py:Mirror,my_methods.py:Stare(factor=9)")
    assert len({tuple(bench.answers(path)) for path in Path("out").glob("*.jsonl")}) == 4
