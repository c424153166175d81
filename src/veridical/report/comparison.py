"""A comparison of runs as one self-contained page, and as a folder of reports."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from veridical.errors import ImageError
from veridical.files.atomic import write_text
from veridical.files.photos import open_photo
from veridical.report import html, plots, table
from veridical.report.marks import Mark, pieces
from veridical.report.table import Comparison

FILE_NAMES = ("report.json", "report.md", "report.tex", "report.html")


def write_reports(comparison: Comparison, folder: Path, *, overwrite: bool = False) -> list[Path]:
    texts = (to_json(comparison), table.to_markdown(comparison), table.to_latex(comparison), to_html(comparison))
    for name, text in zip(FILE_NAMES, texts, strict=True):
        write_text(folder / name, text, overwrite=overwrite)
    return [folder / name for name in FILE_NAMES]


def to_json(comparison: Comparison) -> str:
    return json.dumps(comparison, indent=2, allow_nan=False) + "\n"


def to_html(comparison: Comparison) -> str:
    drawn = {
        "Invented objects against coverage": plots.tradeoff(comparison),
        "False objects by position in the text": plots.false_by_position(comparison),
    }
    return html.fill(
        "comparison.html",
        heading=table.title(comparison),
        grid=table.grid(comparison),
        legend=table.legend(comparison),
        verdicts=table.verdicts(comparison),
        remarks=table.remarks(comparison),
        plots={name: html.data_url("image/svg+xml", svg) for name, svg in drawn.items() if svg},
        examples=[_example(example) for example in comparison["examples"]],
        runs=comparison["runs"],
    )


def _example(example: Mapping[str, Any]) -> dict[str, Any]:
    try:
        picture = example["path"] and html.picture(open_photo(example["path"], longest=html.PICTURE_SIDE).image)
    except ImageError:  # the texts are worth showing even if the photo has moved
        picture = None
    answers = {}
    for answer in example["answers"]:
        marks = (
            Mark(m["start"], m["end"], "supported" if m["true"] else "doubted", m["name"]) for m in answer["mentions"]
        )
        answers[answer["run"]] = pieces(answer["text"], marks)
    return {"image": example["image"], "picture": picture, "answers": answers}
