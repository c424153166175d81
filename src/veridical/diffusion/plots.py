"""Pictures of one answer's trajectory, and of a detector's risk against its coverage."""

from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from veridical.diffusion.evaluation import Evaluation
from veridical.diffusion.evidence import NAMES
from veridical.diffusion.reply import Reply
from veridical.errors import VeridicalError
from veridical.files.atomic import writing
from veridical.report.terminal import printable

FORMATS = (".png", ".svg", ".pdf")
DRAWN = ("dynhd", "paper_form", "tracedet", "logistic_evidence", "logistic_question", "tre")
_LABELS = {"dynhd": "this detector", "paper_form": "DynHD as published"}


def plot_trajectory(reply: Reply, path: str | Path, *, overwrite: bool = False) -> None:
    trajectory = reply.trajectory
    steps = np.arange(1, len(trajectory.evidence) + 1)
    figure = Figure(figsize=(7, 7), layout="constrained")
    panels = figure.subplots(len(NAMES) + bool(trajectory.weights), sharex=True)
    for column, (name, panel) in enumerate(zip(NAMES, panels, strict=False)):
        panel.plot(steps, np.array(trajectory.evidence)[:, column], ".-", color="C3", label="this answer")
        if trajectory.reference:
            panel.plot(steps, np.array(trajectory.reference)[:, column], "--", color="C0", label="a right answer")
        panel.set(ylabel=f"{name}\nentropy, nats", ylim=(0, None))
    if trajectory.weights:
        panels[-1].bar(steps, trajectory.weights, color="grey")
        panels[-1].set_ylabel("how much\nthe step counted")
    panels[0].legend()
    panels[-1].set_xlabel("denoising step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    risk = f"risk {reply.risk:.0%}" if reply.calibrated else f"TRE {reply.risk:.2f}, uncalibrated"
    question, answer = (shorten(printable(text), 70) for text in (reply.question, reply.text or reply.withheld or ""))
    figure.suptitle(f"{question}\n{answer} ({risk})", parse_math=False)
    _save(figure, Path(path), overwrite)


def plot_coverage(evaluation: Evaluation, path: str | Path, *, overwrite: bool = False) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    panel = figure.subplots()
    given = np.arange(1, len(evaluation.wrong) + 1)
    for name in (name for name in DRAWN if name in evaluation.scores):
        errors = evaluation.wrong[evaluation.scores[name].argsort(kind="stable")].cumsum() / given
        label = f"{_LABELS.get(name, name)} (AUROC {evaluation.auroc[name].value:.2f})"
        panel.plot(given / len(given), errors, label=label, linewidth=2.5 if name == "dynhd" else 1)
    panel.set(xlabel="share of questions answered", ylabel="share of those answers that are wrong")
    panel.set(xlim=(0, 1), ylim=(0, 1))
    panel.legend()
    _save(figure, Path(path), overwrite)


def check_path(path: Path, overwrite: bool) -> None:
    """Lets a command refuse a bad path before it does the work."""
    if path.suffix.lower() not in FORMATS:
        raise VeridicalError(f"Cannot draw into {path}; end the name in {', '.join(FORMATS)}.")
    if path.exists() and not overwrite:
        raise VeridicalError(f"{path} already exists; choose another name, or pass --overwrite.")


def _save(figure: Figure, path: Path, overwrite: bool) -> None:
    check_path(path, overwrite)
    with writing(path, overwrite=overwrite) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)
