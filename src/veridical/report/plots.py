"""A comparison's plots, as SVG. They use matplotlib's objects, not pyplot and its global state."""

import io
from collections.abc import Iterator
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from veridical.report.table import Comparison
from veridical.report.terminal import printable


def tradeoff(comparison: Comparison) -> bytes | None:
    """Inventing against saying more, with intervals. A hollow point is the control of the run with its colour."""
    if not comparison["tradeoff"]:
        return None
    metrics = {metric["name"]: metric for metric in comparison["metrics"]}
    across, up = (f"{metrics[name]['label']}, %" for name in comparison["tradeoff"])
    axes = _axes("Better is down and to the right", across, up)
    for run, colour in _coloured(comparison):
        figures = [run["figures"][name] for name in comparison["tradeoff"]]
        if all(figure["low"] is not None for figure in figures):
            x, y = ({key: 100 * number for key, number in figure.items()} for figure in figures)
            if not run["control_for"]:
                axes.hlines(y["value"], x["low"], x["high"], color=colour, alpha=0.4)
                axes.vlines(x["value"], y["low"], y["high"], color=colour, alpha=0.4)
            face = "none" if run["control_for"] else colour
            axes.plot(x["value"], y["value"], "o", color=colour, markerfacecolor=face, label=_label(run))
    return _svg(axes)


def false_by_position(comparison: Comparison) -> bytes | None:
    axes = _axes("Where the false objects are", "position in the text, %", "mentions that are false, %")
    for run, colour in _coloured(comparison):
        bins = run["false_by_position"]
        if bins and not run["control_for"]:
            middles = [100 * (index + 0.5) / len(bins) for index in range(len(bins))]
            shares = [100 * b["false"] / b["mentions"] if b["mentions"] else float("nan") for b in bins]
            axes.plot(middles, shares, "o-", color=colour, label=_label(run))
    axes.set(xlim=(0, 100), ylim=(0, None))
    return _svg(axes)


def _coloured(comparison: Comparison) -> Iterator[tuple[dict[str, Any], Any]]:
    names = [run["name"] for run in comparison["runs"] if not run["control_for"]]
    palette = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    colours = {name: palette[index % len(palette)] for index, name in enumerate(names)}
    return ((run, colours.get(run["control_for"] or run["name"], "grey")) for run in comparison["runs"])


def _label(run: dict[str, Any]) -> str:
    # matplotlib reads "$" as mathematics, and hides a label that starts with "_".
    return " " + printable(run["name"]).replace("$", r"\$")


def _axes(title: str, across: str, up: str) -> Any:
    axes = Figure(figsize=(5.2, 3.8)).subplots()
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Any) -> bytes | None:
    if not axes.lines:
        return None
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False, fontsize="small")
    drawn = io.BytesIO()
    # Fixed ids and no date, so that a replay gives the same bytes; text stays text, so any script shows.
    with rc_context({"svg.hashsalt": "veridical", "svg.fonttype": "none"}):
        axes.figure.savefig(drawn, format="svg", bbox_inches="tight", metadata={"Date": None})
    return drawn.getvalue()
