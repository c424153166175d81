"""What the benchmarks share: their arguments, resumable runs, and tables."""

import argparse
import json
import time
from pathlib import Path

from veridical.files.atomic import write_text
from veridical.files.photos import find_photos, open_photo
from veridical.models.hardware import choose_device, choose_dtype
from veridical.models.vision_language import load_checkpoint
from veridical.records import DEFAULT_MODEL

SMALL = "HuggingFaceTB/SmolVLM-256M-Instruct"
BOTH_SIZES = [SMALL, DEFAULT_MODEL]


def parser(description, *, labels=True, models=None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--images", type=Path, required=True, help="a folder of COCO photos")
    if models:
        parser.add_argument("--models", nargs="+", default=models)
    else:
        parser.add_argument("--model", default=SMALL)
    parser.add_argument("--limit", type=int, help="use the first photos only")
    if labels:
        parser.add_argument("--data", nargs="+", required=True, help="COCO annotations, and CHAIR's synonyms.txt")
        parser.add_argument("--out", type=Path, required=True, help="a folder for results; a rerun resumes from it")
    return parser


def photos_of(arguments):
    return list(find_photos([arguments.images]))[: arguments.limit]


def stored(path, compute):
    """The JSON at `path`, computed if it is not there yet."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps(compute()))
    return json.loads(path.read_text())


def cpu_timed(compute):
    """The result, and the CPU seconds of all threads. Unlike the clock, other programs hardly move that."""
    started = time.process_time()
    return compute(), time.process_time() - started


def stock_generate(model, processor, photo, prompt, **options):
    """The new tokens of one greedy `generate` call, with tiling off."""
    content = [{"type": "image"}, {"type": "text", "text": prompt}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=text, images=[open_photo(photo).image], do_image_splitting=False, return_tensors="pt")
    return model.generate(**inputs.to(model.dtype), do_sample=False, **options)[0, inputs["input_ids"].shape[1] :]


def load_stock(name):
    """On the CPU, in the dtype that is fastest there."""
    device = choose_device("cpu")
    return load_checkpoint(name, device, choose_dtype("auto", device))


def with_interval(interval, scale=100, digits=1):
    value, low, high = (f"{scale * number:.{digits}f}" for number in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()
