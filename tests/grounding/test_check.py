import json
import re
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from tests import tiny
from veridical.errors import VeridicalError
from veridical.grounding import witnesses
from veridical.grounding.rule import CLOSER, SHIPPED, Rule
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
    def checked(text, image=None, rule=None):
        settings = {"grounded.detector": checkpoint("OwlViT"), "grounded.rule": rule}
        return wrap("llava").check(image or tiny.photo(0), text, settings=settings)

    return checked


@pytest.fixture
def rule_file(tmp_path):
    def write(**changes):
        (tmp_path / "rule.json").write_text(json.dumps(json.loads(SHIPPED.read_text()) | changes))
        return tmp_path / "rule.json"

    return write


@pytest.fixture
def new_witness(tmp_path, monkeypatch):
    """A plain function in one more file. Gives the sizes of the batches that it has heard."""
    (tmp_path / "spelling.py").write_text(
        "heard = []\n"
        "def testify(row, sight, claims):\n"
        "    heard.append(len(claims))\n"
        "    return [{'letters': len(claim.thing)} for claim in claims]\n"
    )
    monkeypatch.setattr(witnesses, "__path__", [*witnesses.__path__, str(tmp_path)])
    witnesses.witnesses.cache_clear()
    yield lambda: witnesses.spelling.heard
    witnesses.witnesses.cache_clear()
    sys.modules.pop(f"{witnesses.__name__}.spelling", None)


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


def test_one_file_adds_a_witness_which_hears_a_long_text_in_batches(check, rule_file, new_witness, monkeypatch):
    monkeypatch.setattr("veridical.grounding.judge._HEARD_AT_ONCE", 2)
    rule = rule_file(weights={"thing": {"bias": -12, "letters": 3}, CLOSER: {}})
    answer = check("A cat, a horse, a cat and a bird.", rule=rule)
    assert [claim.risk for claim in answer.claims] == [0.0474, 0.9526, 0.0474, 0.5]
    assert new_witness() == [2, 1]


def test_a_rule_that_was_fitted_again_is_read_again(check, rule_file):
    risks = [check("A cat.", rule=rule_file(weights={"thing": {"bias": bias}})).risk for bias in (-3, 3)]
    assert risks == [0.0474, 0.9526]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "not a rule in format 1"),
        ({"common_things": None}, "not a rule in format 1"),
        ({"common_things": []}, "not a rule in format 1"),
        ({"weights": {"thing": {"bias": "low"}}}, "not a rule in format 1"),
        ({"weights": {"color": {}}}, "no weights for 'thing'"),
    ],
)
def test_a_faulty_rule_is_named(check, rule_file, changes, cause):
    with pytest.raises(VeridicalError, match=cause):
        check("A cat.", rule=rule_file(**changes))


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
