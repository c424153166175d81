"""A risk figure for every answer of a diffusion language model. See docs/diffusion.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veridical.diffusion.detector import Detector, train
    from veridical.diffusion.evaluation import evaluate
    from veridical.diffusion.labels import Judge
    from veridical.diffusion.model import load
    from veridical.diffusion.plots import plot_coverage, plot_trajectory
    from veridical.diffusion.questions import Question, read_questions
    from veridical.diffusion.trace_folder import read_traces

__all__ = [
    "Detector",
    "Judge",
    "Question",
    "evaluate",
    "load",
    "plot_coverage",
    "plot_trajectory",
    "read_questions",
    "read_traces",
    "train",
]

# Imported on first use: training needs no transformers, and a bad question file is refused before torch loads.
_HOMES = {
    "Detector": "detector",
    "Judge": "labels",
    "Question": "questions",
    "evaluate": "evaluation",
    "load": "model",
    "plot_coverage": "plots",
    "plot_trajectory": "plots",
    "read_questions": "questions",
    "read_traces": "trace_folder",
    "train": "detector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
