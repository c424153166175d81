"""Scores a detector and its rivals on the traces that it has not seen."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from veridical import stats
from veridical.diffusion.detector import Detector
from veridical.diffusion.rivals import rivals_of
from veridical.diffusion.trace_folder import read_traces
from veridical.diffusion.traces import Traces
from veridical.errors import VeridicalError
from veridical.progress import Progress, unwatched

ERROR_RATES = (0.1, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Abstention:
    """What asking for `max_error` led to. `error` is None where nothing was answered."""

    max_error: float
    coverage: float
    error: float | None


@dataclass(frozen=True)
class Evaluation:
    """The detector itself is named "dynhd"."""

    wrong: np.ndarray
    scores: dict[str, np.ndarray]
    auroc: dict[str, stats.Interval]
    lead: dict[str, stats.Interval]  # the detector's AUROC minus each rival's, on the same resamples
    calibration_error: float
    abstention: list[Abstention]
    skipped: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "traces": len(self.wrong),
            "wrong": int(self.wrong.sum()),
            "skipped": self.skipped,
            "auroc": {name: interval.value for name, interval in self.auroc.items()},
            "intervals": {name: interval.to_dict() for name, interval in self.auroc.items()},
            "lead": {name: interval.to_dict() for name, interval in self.lead.items()},
            "calibration_error": self.calibration_error,
            "abstention": [asdict(row) for row in self.abstention],
        }


def evaluate(
    traces: Traces | str | Path,
    detector: Detector | str | Path,
    *,
    quick: bool = False,
    progress: Progress = unwatched,
) -> Evaluation:
    """`quick` leaves out TraceDet and the ablations, each of which trains a network."""
    if not isinstance(detector, Detector):
        detector = Detector.load(detector)
    if not isinstance(traces, Traces):
        traces = read_traces(traces)
    detector.source.require(traces.source)
    if (size := traces.signals.question_states.shape[1]) != detector.scorer.hidden_size:
        raise VeridicalError(
            f"The detector was trained on another model, whose states had {detector.scorer.hidden_size} numbers "
            f"and not {size}; train a new one."
        )
    unseen = [index for index, row in enumerate(traces.rows) if row.question_key not in detector.seen]
    wrong = np.array([traces.rows[index].wrong for index in unseen], bool)
    if wrong.all() or not wrong.any():
        raise VeridicalError(
            f"The traces that the detector did not train on hold {(~wrong).sum()} right and {wrong.sum()} wrong "
            "answers, and AUROC needs both; collect other questions, or train with a larger --test-share."
        )
    test = traces.select(unseen)

    rivals = {"dynhd": detector.scorer.risk, **rivals_of(detector, networks=not quick)}
    scores = {name: rivals[name](test.signals).numpy() for name in progress(rivals, "Scoring", len(rivals), 0)}

    questions, owners = np.unique([row.question_key for row in test.rows], return_inverse=True)
    statistics = {name: stats.auroc_statistic(wrong, score, owners) for name, score in scores.items()}
    ours, risk = statistics["dynhd"], scores["dynhd"]
    return Evaluation(
        wrong,
        scores,
        auroc=stats.bootstrap_each(statistics, len(questions)),
        lead={name: stats.paired(ours, other, len(questions)) for name, other in statistics.items() if name != "dynhd"},
        calibration_error=stats.calibration_error(wrong, risk),
        abstention=[_abstention(wrong, risk <= detector.threshold(rate), rate) for rate in ERROR_RATES],
        skipped=len(traces) - len(test),
    )


def _abstention(wrong: np.ndarray, answered: np.ndarray, max_error: float) -> Abstention:
    return Abstention(max_error, float(answered.mean()), float(wrong[answered].mean()) if answered.any() else None)
