"""Kills each long command at random moments, and lets its disk fill up. The same command must then finish it, from
another working directory, with each item exactly once. The models are tiny and random. Linux only."""

import importlib
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

from benchmarks.common import print_table
from tests import tiny
from tests.diffusion.tiny import write_bert
from tests.scaffold.conftest import labelled_photos
from veridical.cli import main as cli
from veridical.diffusion import labels

PHOTOS, KILLS = 24, 4


def run(words, folder, most_bytes):
    os.chdir(folder)
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if most_bytes:  # a write past this fails, as on a full disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    labels.is_right = lambda question, _: int(question.id) % 2 == 0  # a random model is never right
    sys.argv = ["veridical", *map(str, words)]
    cli.main()


def attempt(words, folder, *, seconds=None, most_bytes=None):
    """The exit status, and the seconds that it ran."""
    process, started = (
        multiprocessing.get_context("fork").Process(target=run, args=(words, folder, most_bytes)),
        time.time(),
    )
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    return process.exitcode, time.time() - started


def contents(folder):
    """All that a user would see, less what the clock decides."""
    found = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix == ".jsonl":
            rows = [json.loads(line) for line in path.read_text().splitlines()]
            found[path.relative_to(folder)] = sorted(
                str([row.get(key) for key in ("image", "id", "text", "qa", "answer")]) for row in rows
            )
        elif path.suffix == ".safetensors":
            found[path.relative_to(folder)] = {
                name: round(float(x.float().abs().mean()), 3) for name, x in load_file(path).items()
            }
    return found


def commands(root):
    for name in ("vlm", "owl", "bert"):
        (root / name).mkdir()
    model = ["--model", tiny.save_family("idefics3", root / "vlm"), "--dtype", "float32"]
    detector = ["--set", f"grounded.detector={tiny.save_detector('OwlViT', root / 'owl')}"]
    images, boxes = labelled_photos(root, PHOTOS) / "images", root / "boxes.json"
    (root / "texts.csv").write_text("image,text\n" + "".join(f"p{n}.png,A red mug.\n" for n in range(PHOTOS)))
    (root / "facts.csv").write_text(
        "id,question,answers\n" + "".join(f"{n},Town {n} is in [Y].,x\n" for n in range(120))
    )
    few = [*model, "--batch-size", 4]
    return {
        "caption": ["caption", images, *few, "--method", "plain", "--max-tokens", 20],
        "check": ["check", "--captions", root / "texts.csv", "--images", images, *few, *detector],
        "eval": ["eval", "chair", "--images", images, "--data", boxes, *few, "--methods", "vcd", "--max-tokens", 10],
        "collect": [
            "diffusion",
            "collect",
            root / "facts.csv",
            "--model",
            write_bert(root / "bert"),
            "--batch-size",
            8,
            "--dtype",
            "float32",
        ],
        "diffusion train": ["diffusion", "train", root / "collect/whole/out"],
        "build": ["scaffold", "build", "--images", images, "--annotations", boxes],
        "scaffold train": ["scaffold", "train", root / "build/whole/out", *model, "--epochs", 1, "--replay", "none"],
    }


def main():
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    for module in ("jobs.check", "jobs.evaluate", "scaffold.training.run", "scaffold.building"):
        importlib.import_module(f"veridical.{module}")
    rng, rows = random.Random(0), []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, words in commands(root).items():
            out = "out.jsonl" if name in ("caption", "check") else "out"
            whole, killed, filled = (root / name / case for case in ("whole", "killed", "filled"))
            for folder in (whole, killed, filled):
                folder.mkdir(parents=True)
            status, seconds = attempt([*words, "--out", out], whole)
            kills = [
                attempt([*words, "--out", out], killed, seconds=rng.uniform(0.2, 0.8) * seconds)[0]
                for _ in range(KILLS)
            ]
            stops = [attempt([*words, "--out", out], filled, most_bytes=size)[0] for size in (100, 3000)]
            ends = [attempt([*words, "--out", folder / out], root)[0] for folder in (killed, filled)]
            same = [bool(contents(whole)) and contents(folder) == contents(whole) for folder in (killed, filled)]
            rows.append([name, status, kills, stops, ends, same])
    print_table(["command", "undisturbed", "killed", "disk full", "run again", "the same result"], rows)
    sys.exit(not all(all(same) and 1 not in stops for _, _, _, stops, _, same in rows))


if __name__ == "__main__":
    main()
