"""A diffusion model's answer, with its risk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from veridical.diffusion.detector import Detector
from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.questions import Question
from veridical.diffusion.signals import Signals
from veridical.diffusion.untrained import tre


@dataclass(frozen=True)
class Trajectory:
    """One entry a step. Evidence is the mean, maximum and top-k mean entropy. The rest needs a detector."""

    evidence: list[list[float]]
    reference: list[list[float]] | None = None
    weights: list[float] | None = None


@dataclass(frozen=True)
class Reply:
    """If `calibrated`, `risk` is the chance that the answer is wrong. Otherwise it is TRE, which only ranks."""

    id: str
    question: str
    text: str | None  # None if the model abstained
    risk: float
    calibrated: bool
    abstained: bool
    withheld: str | None
    trajectory: Trajectory

    def to_dict(self) -> dict[str, Any]:
        record = asdict(self)
        del record["trajectory"]
        return record


def replies(
    questions: Sequence[Question],
    answers: Sequence[str],
    signals: Signals,
    detector: Detector | None,
    threshold: float | None,
) -> Iterator[Reply]:
    if detector:
        reading = detector.scorer.read(signals)
        risks, series = detector.scorer.risk(signals), [reading.evidence, reading.reference, reading.weights]
    else:
        risks, series = tre(signals), [evidence_of(signals, "lenient")]
    for row, (question, answer, risk) in enumerate(zip(questions, answers, risks.tolist(), strict=True)):
        abstained = threshold is not None and risk > threshold
        text, withheld = (None, answer) if abstained else (answer, None)
        trajectory = Trajectory(*(part[row].tolist() for part in series))
        yield Reply(question.id, question.text, text, risk, detector is not None, abstained, withheld, trajectory)
