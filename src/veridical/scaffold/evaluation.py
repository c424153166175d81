"""Puts a data set's questions to a model, and scores its answers and its reasoning."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from veridical.api import VLM
from veridical.chat import Chat
from veridical.engine.row import Options
from veridical.engine.spans import Background, Flow
from veridical.errors import ImageError, VeridicalError
from veridical.files.adapters import PHASES
from veridical.report.terminal import printable
from veridical.scaffold.grading import denies, grade, needs_judge, normalised
from veridical.scaffold.records import FALSE_PREMISE, Record
from veridical.scaffold.targets import FIELDS, seen_among
from veridical.scaffold.teacher.calls import CallError, is_similar
from veridical.scaffold.teacher.prompts import compare
from veridical.stats import ratio_interval

Reply = dict[str, Any]

FIGURES = {
    "accuracy": "accuracy",
    "false_premises_rejected": "false premises rejected",
    "true_premises_rejected": "true premises wrongly rejected",
    "entity_f1": "entity F1",
    "graph_f1": "graph F1",
    "unparsable": "unparsable replies",
    "output_tokens": "tokens written",
}
_DIRECT = "{question}\nAnswer briefly."


def key_of(record: Record) -> str:
    return hashlib.sha256(repr((record.image_id, record.qa.id, record.qa.text)).encode()).hexdigest()[:20]


def draw(records: Sequence[Record], limit: int | None, seed: int) -> list[Record]:
    """A seeded sample, taken photo by photo, since a photo's questions share its encoding."""
    photos = list(dict.fromkeys(record.image for record in records))
    rank = {photo: number for number, photo in enumerate(random.Random(seed).sample(photos, len(photos)))}
    return sorted({key_of(record): record for record in records}.values(), key=lambda record: rank[record.image])[
        :limit
    ]


def answer_all(vlm: VLM, records: Sequence[Record], options: Options, *, blank: bool = False) -> Iterator[Reply]:
    """A model with no reply form is asked for a direct answer."""
    grey = Image.new("RGB", (512, 512), "grey")
    opened = lru_cache(maxsize=8)(lambda image: vlm.open(grey if image is None else image))

    def answer(record: Record) -> Flow[Reply]:
        text = record.qa.text if vlm.form or record.qa.options else _DIRECT.format(question=record.qa.text)
        try:
            photo = yield Background(lambda: opened(None if blank else record.image))
            result = yield from vlm.request(photo, text, replace(options, form=vlm.form))
        except ImageError as error:
            return {"key": key_of(record), "error": str(error)}
        asked = {
            "key": key_of(record),
            "image": str(record.image),
            "question": record.qa.text,
            "truth": record.qa.answer,
        }
        return result.to_dict() | asked | {"output_tokens": result.tokens + result.usage.reasoning}

    return vlm.scheduler.map(map(answer, records))


def score(records: Sequence[Record], replies: Mapping[str, Reply], judge: Chat | None = None) -> dict[str, Any]:
    """Shares from 0 to 1, or None where there is nothing to measure. Intervals resample the photos."""
    sums: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0.0]))
    answered = [(record, replies[key_of(record)]) for record in records if "text" in replies.get(key_of(record), {})]
    if not answered:
        raise VeridicalError("No photo could be read; check --images.")
    unjudged = 0

    for record, reply in answered:
        qa, text = record.qa, reply["text"]
        add = _adder(sums, record.image_id)
        try:
            right = (
                is_similar(judge, compare(qa.text, qa.answer, text)) if judge and needs_judge(qa) else grade(qa, text)
            )
        except CallError:
            unjudged += 1
            continue
        add("accuracy", bool(right))
        add(f"category {qa.category}", bool(right))
        add("unparsable", right is None)
        add("output_tokens", reply["output_tokens"])
        if qa.category == FALSE_PREMISE:
            add("false_premises_rejected", denies(qa, text))
        elif not denies(qa, qa.answer):
            add("true_premises_rejected", denies(qa, text))
        if FIELDS[0] in (reasoning := reply.get("reasoning") or {}):
            entities = [
                [(name,) for name in names]
                for names in (seen_among(reasoning[FIELDS[0]]), record.annotation.key_objects)
            ]
            for name, pair in (
                ("entity_f1", entities),
                ("graph_f1", (reasoning[FIELDS[1]], record.annotation.triples)),
            ):
                said, true = map(normalised, pair)
                add(name, 2 * len(said & true), len(said) + len(true))

    intervals = {name: ratio_interval(*np.array([*by_photo.values()]).T) for name, by_photo in sums.items()}
    figures: dict[str, Any] = {name: _number(intervals[name].value) if name in intervals else None for name in FIGURES}
    return figures | {
        "by_category": {
            n.removeprefix("category "): intervals[n].value for n in sorted(intervals) if n.startswith("category ")
        },
        "intervals": {name: [_number(interval.low), _number(interval.high)] for name, interval in intervals.items()},
        "questions": len(answered) - unjudged,
        "photos": len(sums["accuracy"]),
        "unjudged": unjudged,
    }


def _adder(sums: Mapping[str, Mapping[str, list[float]]], photo: str) -> Callable[..., None]:
    def add(name: str, amount: float, out_of: float = 1) -> None:
        sums[name][photo][0] += amount
        sums[name][photo][1] += out_of

    return add


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def phase_folders(adapter: Path | None) -> list[Path]:
    folders = sorted(adapter.glob(f"{PHASES}/[0-9]")) if adapter else []
    if not folders:
        raise VeridicalError("--phases needs an --adapter from `scaffold train`, with its folder of phases.")
    return folders


def table(figures: Mapping[str, Any]) -> str:
    def line(label: str, name: str, value: float) -> str:
        scale = 1 if name == "output_tokens" else 100
        low, high = figures["intervals"][name]
        interval = "" if low is None else f"  ({scale * low:.1f} to {scale * high:.1f})"
        return f"{printable(label):32}{scale * value:6.1f}{interval}"

    lines = [line(label, name, figures[name]) for name, label in FIGURES.items() if figures[name] is not None]
    lines[1:1] = [line(f"  {name}", f"category {name}", value) for name, value in figures["by_category"].items()]
    for number, phase in enumerate(figures.get("phases", ()), 1):
        lines += [
            f"{f'{FIGURES[name]} after phase {number}':32}{100 * f1:6.1f}"
            for name, f1 in phase.items()
            if f1 is not None
        ]
    unjudged = f" The judge failed on {figures['unjudged']} more." if figures["unjudged"] else ""
    return "\n".join(
        [*lines, f"{figures['questions']} questions, {figures['photos']} photos; 95% intervals.{unjudged}"]
    )
