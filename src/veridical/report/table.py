"""A comparison as one grid of cells, and that grid for the terminal, Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from veridical.report.terminal import printable

Comparison = Mapping[str, Any]  # as `veridical.evaluation.compare` returns it, or as read back from its JSON

_MOST_COLUMNS = 8
_COLOURS = {"better": "green", "worse": "red", None: ""}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "[": "{[}", "]": "{]}"} | {char: "\\" + char for char in "&%$#_{}"}


@dataclass(frozen=True)
class Cell:
    """A figure with its interval, or with its paired difference from the baseline and that one's interval."""

    text: str
    change: str = ""
    interval: str = ""
    clear: bool = False  # the difference's interval excludes zero
    direction: str | None = None

    @property
    def detail(self) -> str:
        return f"{self.change} {self.interval}".strip()


def grid(comparison: Comparison) -> list[list[Cell]]:
    """The header and rows. Runs go down the side, unless there is one or the metrics would not fit across."""
    metrics, runs = comparison["metrics"], comparison["runs"]
    rows = [[Cell(""), *(Cell(metric["label"] + (" %" if metric["percent"] else "")) for metric in metrics)]]
    rows += [[Cell(run["name"]), *(_cell(run, metric, comparison["baseline"]) for metric in metrics)] for run in runs]
    if len(runs) > 1 and any(run["relative_time"] for run in runs):
        times = [f"{run['relative_time']:.1f}x" if run["relative_time"] else "-" for run in runs]
        rows = [[*row, Cell(time)] for row, time in zip(rows, ["time", *times], strict=True)]
    if len(runs) == 1 or len(metrics) > max(_MOST_COLUMNS, len(runs)):
        return [list(column) for column in zip(*rows, strict=True)]
    return rows


def title(comparison: Comparison) -> str:
    count = len(comparison["images"])
    return f"{comparison['benchmark'].upper()} on {count:,} image{'s' * (count != 1)}"


def legend(comparison: Comparison) -> str:
    text = "Brackets hold 95% bootstrap intervals over images."
    if len(comparison["runs"]) > 1:
        text += f" Signed figures are paired differences from {comparison['baseline']}."
    return text


def verdicts(comparison: Comparison) -> list[str]:
    headline, baseline = comparison["metrics"][0], comparison["baseline"]
    judged = ((run, _cell(run, headline, baseline)) for run in comparison["runs"] if run["verdict"])
    return [f"{run['name']} ({cell.detail or cell.text}): {run['verdict']}." for run, cell in judged]


def remarks(comparison: Comparison) -> list[str]:
    """Warnings, then notes. A note that every run shares is given once."""
    runs = [run for run in comparison["runs"] if not run["control_for"]]
    shared = [note for note in runs[0]["notes"] if all(note in run["notes"] for run in runs)]
    own = [f"{run['name']}: {note}" for run in runs for note in run["notes"] if note not in shared]
    return [*comparison["warnings"], *shared, *own]


def for_terminal(comparison: Comparison) -> Group:
    """With several runs a star stands for each interval and time is only relative, so that 80 columns suffice."""
    single = len(comparison["runs"]) == 1

    def show(cell: Cell) -> Text:
        detail = f" {cell.interval}".rstrip() if single else cell.change and f"\n{'*' * cell.clear}{cell.change}"
        return Text.assemble((printable(cell.text), _COLOURS[cell.direction]), (detail, "dim"))

    metrics = [metric for metric in comparison["metrics"] if single or metric["name"] != "seconds"]
    cells, tables = grid({**comparison, "metrics": metrics}), []
    for start in range(1, len(cells[0]), _MOST_COLUMNS + 1):  # the time is one more
        header, *rows = ([row[0], *row[start : start + _MOST_COLUMNS + 1]] for row in cells)
        tables.append(table := Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True))
        for position, cell in enumerate(header):
            table.add_column(show(cell), justify="right" if position else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(show, row))
    key = legend(comparison)
    if not single:
        key = (
            f"Under each figure is its paired difference from {comparison['baseline']}, starred if its 95% bootstrap "
            "interval over images excludes zero. The verdicts give that interval in brackets."
        )
    lines = ["", *verdicts(comparison), key, *remarks(comparison)]
    return Group(Text(title(comparison), "bold"), *tables, *(Text(printable(line)) for line in lines))


def to_markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*|<>&]|\](?=\()|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(printable(text).split()))

    def line(row: Sequence[Cell]) -> str:
        cells = (f"{c.text} ({c.detail})" if c.change else f"{escape(c.text)} {c.interval}".strip() for c in row)
        return "| " + " | ".join(cells) + " |"

    header, *rows = grid(comparison)
    table = [line(header), "|---" + "|--:" * (len(header) - 1) + "|", *map(line, rows)]
    points = [f"- {escape(point)}" for point in (*verdicts(comparison), legend(comparison), *remarks(comparison))]
    return "\n".join([f"## {title(comparison)}", "", *table, "", *points, ""])


def to_latex(comparison: Comparison) -> str:
    """A table for the booktabs package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in " ".join(printable(text).split()))

    def line(row: Sequence[Cell]) -> str:
        cells = (rf"\shortstack[r]{{{c.text}\\\tiny ${c.detail}$}}" if c.detail else escape(c.text) for c in row)
        return " & ".join(cells) + r" \\"

    header, *rows = grid(comparison)
    caption = " ".join([title(comparison) + ".", legend(comparison), *comparison["warnings"]])
    return "\n".join(
        [
            r"\begin{table*}\centering\small",
            rf"\caption{{{escape(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            line(header),
            r"\midrule",
            *map(line, rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
            "",
        ]
    )


def _cell(run: Mapping[str, Any], metric: Mapping[str, Any], baseline: str) -> Cell:
    def shown(number: float, sign: str = "") -> str:
        return f"{number * (100 if metric['percent'] else 1):{sign}z.{metric['digits']}f}"

    figure = run["figures"].get(metric["name"])
    if figure is None or figure["value"] is None:
        return Cell("-")
    change = run["differences"].get(baseline, {}).get(metric["name"])
    spread = change or figure
    if spread["low"] is None:
        return Cell(shown(figure["value"]))
    interval = f"[{shown(spread['low'])}, {shown(spread['high'])}]"
    if not change:
        return Cell(shown(figure["value"]), interval=interval)
    return Cell(shown(figure["value"]), shown(change["value"], "+"), interval, change["clear"], change["direction"])
