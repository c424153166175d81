"""Runs every `sh` and `python` block of the manual, page by page, with tiny models under the real ones' names."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import typer

from tests import tiny
from tests.chat_server import chat_server
from tests.diffusion.tiny import write_bert
from tests.oracle import stock_inputs, user
from tests.scaffold.conftest import labelled_photos
from tests.scaffold.test_teacher import teacher
from veridical import api
from veridical.cli.main import app
from veridical.diffusion import labels
from veridical.engine.row import Options
from veridical.evaluation.coco import read_coco
from veridical.evaluation.pope import build_questions
from veridical.models.detector import DEFAULT_DETECTOR
from veridical.models.scorer import DEFAULT_SCORER
from veridical.records import DEFAULT_MODEL

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need the network, or a process of their own, and have their own tests. Their options are still checked.
ELSEWHERE = re.compile(r"data get|--ray|veridical serve|OpenAI\(")


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["veridical"]]


def write_lines(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def stand_in(prompt):
    return teacher(prompt) if prompt.startswith("Task: ") else "Rating: 4\nCorrectness: 5 6\nDetail: 7 7"


@pytest.fixture
def desk(tmp_path, monkeypatch, checkpoint):
    """A working directory with the files that the manual names."""
    monkeypatch.chdir(labelled_photos(tmp_path, 9))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    models = {DEFAULT_MODEL: "idefics3", DEFAULT_DETECTOR: "OwlViT", DEFAULT_SCORER: "Siglip"}
    for name, kind in models.items():
        shutil.copytree(checkpoint(kind), name)
    Path("answerdotai/ModernBERT-base").mkdir(parents=True)
    write_bert(Path("answerdotai/ModernBERT-base"))
    Path("images").rename("photos")
    Path("holiday").mkdir()
    for seed, name in enumerate(["kitchen.jpg", "garden.jpg", "holiday/a.jpg"]):
        tiny.photo(seed).save(name)
    boxes = json.loads(Path("boxes.json").read_text())
    boxes["images"].append({"id": 139, "file_name": "COCO_val2014_000000000139.jpg", "width": 9, "height": 9})
    for name in ("my_annotations.json", "data/chair/instances.json"):
        write_lines(name, [boxes])
    write_lines("data/pope/coco_pope_random.json", list(build_questions(read_coco(["boxes.json"]), "random", 0))[:6])
    shutil.copytree("photos", "data/chair/photos")
    for name, text in (("captions", "A mug."), ("greedy", "A fox and a mug."), ("mine", "An owl.")):
        write_lines(f"{name}.jsonl", [{"image": f"p{number}.png", "text": text} for number in range(2)])
    write_lines("pairs.jsonl", [{"image": f"p{n}.png", "true": "A cat.", "false": "A red bus."} for n in range(3)])
    write_lines("questions.jsonl", [{"question": f"Town {n} is in [Y].", "answers": ["x"]} for n in range(120)])
    Path("questions.csv").write_text("image,prompt\nkitchen.jpg,Is it tidy?\n")
    Path("mine.csv").write_text("image,question,answer\np0.png,kept,tea\n")
    own = [block for kind, block in blocks(ROOT / "docs/own-method.md") if kind == "python"]
    Path("my_methods.py").write_text("\n".join(own))

    rated = {"image_id": "p0", "image_src": "p0.png", "question_type": "other", "image_content": ["Mug"]}
    for name in ("answers.json", "data/mmhal/response_template.json"):
        write_lines(name, [[rated | {"question": "What?", "gt_answer": "A mug.", "model_answer": "A fox."}]])
    monkeypatch.setattr(labels, "is_right", lambda question, _: bool(re.search("[02468] ", question.prompt)))
    check = Options.__post_init__

    def briefly(options):  # a random model never ends
        check(options)
        object.__setattr__(options, "max_tokens", options.max_tokens if options.grammar else min(options.max_tokens, 5))

    monkeypatch.setattr(Options, "__post_init__", briefly)
    yield
    api._last_loaded.cache_clear()


@pytest.mark.parametrize("page", [p for p in PAGES if {"sh", "python"} & dict(blocks(p)).keys()], ids=lambda p: p.name)
def test_the_examples_run(page, desk, command, load_stock, monkeypatch):
    model, processor = load_stock("idefics3")
    names = {"model": model, "processor": processor, "inputs": stock_inputs(processor, [user("A cat?", tiny.photo(0))])}
    if "--out captions.jsonl" in page.read_text():
        Path("captions.jsonl").unlink()
    with chat_server(stand_in) as (url, _), torch.random.fork_rng():
        for kind, block in blocks(page):
            if kind == "python" and not ELSEWHERE.search(block):
                exec(block, names)
            for words in commands(block.replace("http://localhost:8000/v1", url)) if kind == "sh" else ():
                if not ELSEWHERE.search(shlex.join(["veridical", *words])):
                    # A random adapter reasons for as long as its grammar allows, once for each phase.
                    few = ["--limit", "2"] if "--phases" in words else []
                    status, _, errors = command(*words, *few)
                    assert status == 0, (words, errors)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_exist_and_links_lead_somewhere(page):
    for words in (words for _, block in blocks(page) for words in commands(block)):
        verb = typer.main.get_command(app)
        while hasattr(verb, "commands"):
            verb = verb.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= {name for p in verb.params for name in p.opts}
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
