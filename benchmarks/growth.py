"""CPU seconds and peak memory of each job at a usual size and at ten times that. The models are tiny and random."""

import json
import multiprocessing
import os
import tempfile
from pathlib import Path

import torch

from benchmarks.common import print_table
from benchmarks.faults import run
from tests import tiny
from tests.diffusion.tiny import write_bert
from veridical.jobs import check  # noqa: F401 (imported before the forks, so that no job pays for it)


def cost(words, folder):
    process = multiprocessing.get_context("fork").Process(target=run, args=(words, folder, None))
    process.start()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def jobs(root, folder, scale):
    (folder / "photos").mkdir(parents=True)
    for number in range(100 * scale):
        tiny.photo(number).save(folder / f"photos/{number}.png")
    (folder / "texts.csv").write_text("image,text\n" + "".join(f"{n}.png,A red mug.\n" for n in range(50 * scale)))
    rows = "".join(f"{n},Town {n} is in [Y].,x\n" for n in range(300 * scale))
    (folder / "facts.csv").write_text("id,question,answers\n" + rows)
    ids = range(4000 * scale)
    boxes = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in ids],
        "annotations": [{"image_id": n, "category_id": n % 2} for n in ids],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
    }
    (folder / "instances.json").write_text(json.dumps(boxes))
    (folder / "said.json").write_text(json.dumps([{"image_id": n, "caption": "A cat sits by it. " * 20} for n in ids]))
    model, detector = ["--model", root / "vlm", "--dtype", "float32"], f"grounded.detector={root / 'owl'}"
    briefly, texts = ["--method", "plain", "--max-tokens", 8], ["--captions", "texts.csv", "--images", "photos"]
    denoising = ["--model", root / "bert", "--length", 6, "--steps", 6]
    return {
        "caption, 100 photos": ["caption", "photos", "--out", "a.jsonl", *model, *briefly],
        "check, 50 texts": ["check", *texts, "--out", "b.jsonl", *model, "--set", detector],
        "score, 4,000 captions": ["score", "chair", "said.json", "--data", "instances.json"],
        "collect, 300 questions": ["diffusion", "collect", "facts.csv", "--out", "traces", *denoising],
        "train, on their traces": ["diffusion", "train", "traces", "--out", "detector"],
    }


def main():
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        tiny.save_family("idefics3", root / "vlm")
        tiny.save_detector("OwlViT", root / "owl")
        (root / "bert").mkdir()
        write_bert(root / "bert")
        costs = [
            {name: cost(words, root / str(n)) for name, words in jobs(root, root / str(n), n).items()} for n in (1, 10)
        ]
    print_table(["job", "as named", "ten times as many"], [[name, *(one[name] for one in costs)] for name in costs[0]])


if __name__ == "__main__":
    main()
