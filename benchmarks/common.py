"""What the benchmarks share: their arguments, resumable runs, and CHAIR tables."""

import argparse
import json
import time
from pathlib import Path

from veridical.evaluation.chair import Chair
from veridical.files.atomic import write_text
from veridical.files.photos import find_photos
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


def with_interval(interval, scale=100, digits=1):
    value, low, high = (f"{scale * number:.{digits}f}" for number in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def print_chair_table(data, captions, extra):
    """`captions` maps each row's name to its texts by photo; the first is the baseline. `extra` adds columns."""
    chair = Chair.load(*data)
    scores = {name: chair.score_captions(texts) for name, texts in captions.items()}
    baseline = next(iter(scores.values()))
    header = ["decoding", "CHAIR_S", "change", "CHAIR_I", "recall", "words", "repeated 4-grams, %", *extra]
    rows = [
        [
            name,
            with_interval(score.interval("chair_s")),
            "" if score is baseline else with_interval(score.difference(baseline, "chair_s")),
            with_interval(score.interval("chair_i")),
            with_interval(score.interval("recall")),
            f"{score.value('words'):.0f}",
            f"{100 * score.value('repetition'):.1f}",
            *(column.get(name, "") for column in extra.values()),
        ]
        for name, score in scores.items()
    ]
    print_table(header, rows)
