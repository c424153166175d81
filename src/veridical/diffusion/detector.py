"""A trained detector, with what it must remember about its training."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor

from veridical.diffusion.scorer import FORMS, Form, Scorer
from veridical.diffusion.signals import Signals
from veridical.diffusion.splits import split
from veridical.diffusion.trace_folder import read_traces
from veridical.diffusion.traces import Examples, Source, Traces
from veridical.diffusion.training import fit_scorer
from veridical.errors import VeridicalError
from veridical.files.atomic import write_text
from veridical.files.tables import read_json
from veridical.models.tensor_files import read_tensors, write_tensors

FORMAT, FORMAT_VERSION = "veridical-diffusion-detector", 1
HEADER, TENSORS = "detector.json", "detector.safetensors"
VALIDATION_SHARE = 0.15
FEWEST = {"training": 7, "validation": 2}  # right answers, and as many wrong ones


@dataclass(frozen=True)
class Detector:
    """It keeps its examples, so that an evaluation can fit the rivals on the very same ones."""

    scorer: Scorer
    source: Source
    seen: frozenset[str]  # keys of the questions that it was trained or calibrated on
    training: Examples
    validation: Examples
    seed: int

    @cached_property
    def validation_risk(self) -> Tensor:
        return self.scorer.risk(self.validation.signals)

    def threshold(self, max_error: float) -> float:
        """The highest risk at which to answer, if at most `max_error` of the given answers may be wrong."""
        if not 0 < max_error <= 1:
            raise VeridicalError(f"The error rate is {max_error}; use a fraction above 0, such as 0.1 for 10%.")
        return highest_risk(self.validation_risk, self.validation.wrong, max_error)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        folder = Path(folder)
        tensors = {f"scorer.{name}": tensor for name, tensor in self.scorer.state_dict().items()}
        for part, examples in (("training", self.training), ("validation", self.validation)):
            tensors |= {f"{part}.signals.{name}": tensor for name, tensor in examples.signals.tensors().items()}
            tensors[f"{part}.wrong"] = examples.wrong
        header = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "source": asdict(self.source),
            "form": asdict(self.scorer.form),
            "hidden_size": self.scorer.hidden_size,
            "steps": self.scorer.steps,
            "seed": self.seed,
            "seen": sorted(self.seen),
        }
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{HEADER}.lock"):
            require_free(folder, overwrite)
            # The header goes last, so that a kill never leaves one beside another detector's tensors.
            (folder / HEADER).unlink(missing_ok=True)
            write_tensors(folder / TENSORS, tensors)
            write_text(folder / HEADER, json.dumps(header, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> "Detector":
        folder = Path(folder)
        header = read_json(folder / HEADER) if (folder / HEADER).is_file() else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise VeridicalError(f"{folder} holds no detector; give a folder made by `veridical diffusion train`.")
        if header.get("version") != FORMAT_VERSION:
            raise VeridicalError(f"{folder} is in another format than {FORMAT_VERSION}; upgrade Veridical.")
        tensors = read_tensors(folder / TENSORS)

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        def examples(part: str) -> Examples:
            return Examples(Signals(**under(f"{part}.signals.")), tensors[f"{part}.wrong"])

        try:
            scorer = Scorer(Form(**header["form"]), header["hidden_size"], header["steps"]).eval()
            scorer.load_state_dict(under("scorer."))
            source, seen = Source.from_dict(header["source"]), frozenset(header["seen"])
            return cls(scorer, source, seen, examples("training"), examples("validation"), header["seed"])
        except (KeyError, TypeError, RuntimeError) as error:
            raise VeridicalError(f"The files in {folder} do not belong together; train the detector again.") from error


def train(
    traces: Traces | str | Path,
    *,
    form: str = "full",
    test_share: float = 0.15,
    group_by: str | None = None,
    seed: int = 0,
) -> Detector:
    """Leaves `test_share` of the traces for `evaluate`. Rows that agree in the column `group_by` stay together."""
    if form not in FORMS:
        raise VeridicalError(f"Unknown form '{form}'; use {' or '.join(FORMS)}.")
    if not 0 <= test_share <= 0.8:
        raise VeridicalError(f"The test share is {test_share}; use a fraction from 0 to 0.8.")
    if not isinstance(traces, Traces):
        traces = read_traces(traces)
    shares = (1 - VALIDATION_SHARE - test_share, VALIDATION_SHARE, test_share)
    parts = split(traces.rows, shares, group_by, seed)[:2]
    for (name, fewest), part in zip(FEWEST.items(), parts, strict=True):
        wrong = sum(traces.rows[index].wrong for index in part)
        if min(wrong, len(part) - wrong) < fewest:
            raise VeridicalError(
                f"Too few examples: the {name} split has {len(part) - wrong} right and {wrong} wrong answers and needs "
                f"{fewest} of each; collect more questions, of a kind that the model gets both right and wrong."
            )
    training, validation = (traces.select(part).examples for part in parts)
    chosen = FORMS["paper" if traces.signals.answer_states is None else form]
    seen = frozenset(traces.rows[index].question_key for part in parts for index in part)
    return Detector(fit_scorer(training, validation, chosen, seed), traces.source, seen, training, validation, seed)


def highest_risk(risk: Tensor, wrong: Tensor, max_error: float) -> float:
    """Counts the next answer as wrong, so that a few lucky examples promise nothing. Below 0 if no risk will do."""
    risk, order = risk.sort()
    given = torch.searchsorted(risk, risk, right=True)  # answers of equal risk pass together
    allowed = risk[(wrong[order].cumsum(0)[given - 1] + 1).double() / (given + 1) <= max_error]
    if not len(allowed):
        return -1.0
    return 1.0 if allowed[-1] == risk[-1] else float(allowed[-1])


def require_free(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise VeridicalError(f"{folder} is a file; give a folder for the detector.")
    if (folder / HEADER).exists() and not overwrite:
        raise VeridicalError(f"{folder} already holds a detector; choose another folder, or pass --overwrite.")
