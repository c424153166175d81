import json
import re
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from tests import tiny
from veridical.errors import VeridicalError
from veridical.grounding.rule import Rule
from veridical.models.detector import Detector, View


@pytest.fixture
def run(command, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number in (1, 2):
        tiny.photo(number).save(f"photos/{number:012}.png")
    options = ["--model", checkpoint("llava"), "--set", f"grounded.detector={checkpoint('OwlViT')}"]
    return lambda *arguments: command("check", *options, *arguments)


@pytest.fixture
def check(wrap, checkpoint):
    vlm, detector = wrap("llava"), checkpoint("OwlViT")
    return lambda text, image=None: vlm.check(image or tiny.photo(0), text, settings={"grounded.detector": detector})


def records(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


@pytest.mark.parametrize("kind", ["OwlViT", "Owlv2"])
def test_the_detector_agrees_with_stock(checkpoint, kind):
    folder, image, names = checkpoint(kind), tiny.photo(0, (40, 40)), ["a cat", "a red bus"]
    detector, processor = Detector(folder, torch.device("cpu"), torch.float32), AutoProcessor.from_pretrained(folder)
    inputs = processor.tokenizer(names, padding=True) | processor.image_processor(image)
    stock = AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    expected = stock(**{name: torch.stack([*map(torch.as_tensor, value)]) for name, value in inputs.items()})
    (regions,) = detector.read([View("one", image)])
    logits = regions.logits(torch.stack(detector.embed_names(names)))
    torch.testing.assert_close(logits, expected.logits[0], atol=1e-3, rtol=1e-3)


def test_what_no_witness_can_judge_is_never_called_supported(check):
    answer = check('Maria Lopez holds a sign that says "OPEN LATE". Der Hund liegt auf dem Sofa und schläft.')
    verdicts = {claim.kind: claim.supported for claim in answer.claims if claim.kind != "object"}
    assert verdicts == {"name": None, "quote": None, "foreign": None}
    assert check("There are no people. Maybe a cat.").risk is None


def test_only_an_unsure_thing_gets_a_closer_look(check, scene, monkeypatch):
    scene.risks |= {"dog": 0.4, "bus": 0.95}
    monkeypatch.setattr(Rule, "closer_risk", lambda _, heard: 0.7 if "close_up_answer" in heard else 0)
    for image in (tiny.photo(0), tiny.photo(0, (1, 1)), tiny.photo(0, (900, 3)), [tiny.photo(0), tiny.photo(1)]):
        assert [claim.risk for claim in check("A cat, a dog and a bus.", image).claims] == [0.01, 0.7, 0.95]


def test_a_text_past_the_limit_is_refused(check):
    with pytest.raises(VeridicalError, match="100,000 characters"):
        check("A cat. " * 15_000)


def test_one_text_in_the_terminal_as_json_and_on_a_page(run, scene):
    scene.risks["dog"] = 0.9
    photo, text = f"photos/{1:012}.png", "A cat and a dog. <script>[red]\x1b"
    status, out, _ = run(photo, text, "--html", "page.html")
    assert (status, "doubted: dog (object, 90%)" in out, "<script>[red]\\x1b" in out) == (0, True, True)
    assert "<script>" not in Path("page.html").read_text()
    assert "--overwrite" in run(photo, text, "--html", "page.html")[2]
    record = json.loads(run(photo, text, "--json")[1])
    assert (record["text"], [claim["supported"] for claim in record["claims"]][:2]) == (text, [True, False])


def test_a_table_keeps_every_row_resumes_and_lists_the_riskiest_first(run, scene):
    scene.risks["dog"] = 0.9
    Path("t.csv").write_text(f"Image;Caption\n1;A cat.\n{2:012}.png;A dog.\n1;A cat.\nlate.png;A bus.\n")
    words = ["--captions", "t.csv", "--images", "photos", "--out", "out.jsonl", "--html", "page.html"]
    assert run(*words)[0] == 1
    first = records("out.jsonl")
    assert [record.get("risk") for record in first] == [0.01, 0.9, 0.01, None]
    tiny.photo(3).save("photos/late.png")
    assert run(*words)[0] == 0
    assert [record for record in records("out.jsonl") if record not in first] == records("out.jsonl")[3:]
    assert re.findall(r">risk (\d+)%", Path("page.html").read_text()) == ["90", "1", "1", "1"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("image,note\n1,A cat.\n", "line 2: there is no text"),
        ("image,text\n", "no texts"),
        ("text\nA cat.\n", "'image'"),
    ],
)
def test_a_faulty_table_is_named(run, table, cause):
    Path("t.csv").write_text(table)
    status, _, errors = run("--captions", "t.csv", "--out", "out.jsonl")
    assert (status, cause in errors) == (2, True)
