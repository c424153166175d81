"""A diffusion language model that answers questions, with a risk, and collects traces."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from veridical.diffusion.backbones import load_backbone
from veridical.diffusion.backbones.base import Backbone
from veridical.diffusion.detector import Detector
from veridical.diffusion.labels import AliasMatch, Labeller
from veridical.diffusion.questions import Question, read_questions
from veridical.diffusion.recorder import Recorder
from veridical.diffusion.reply import Reply, replies
from veridical.diffusion.sampler import parse_settings
from veridical.diffusion.semantic_filter import SemanticFilter
from veridical.diffusion.signals import Signals
from veridical.diffusion.trace_folder import TraceWriter
from veridical.diffusion.traces import Source
from veridical.errors import VeridicalError
from veridical.progress import Progress, unwatched

DEFAULT_MODEL = "answerdotai/ModernBERT-base"
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 512, 4096
CPU_PADDING = 0.15  # of a row, at most
SORTING_WINDOW = 512  # questions; a file's replies come in order, so they wait for this many at most

Batch = tuple[list[Question], list[str], Signals]


@dataclass(frozen=True)
class Collected:
    traces: int  # in the folder
    wrong: int
    new: int


@dataclass
class DiffusionModel:
    backbone: Backbone
    source: Source
    detector: Detector | None = None
    batch_size: int | None = None
    _filter: SemanticFilter = field(init=False)

    def __post_init__(self) -> None:
        assert self.source.sampler is not None
        self.sampler = self.source.sampler
        self.backbone.check(self.sampler)
        if self.detector:
            self.detector.source.require(self.source)
        if self.batch_size is not None and self.batch_size < 1:
            raise VeridicalError(f"The batch size is {self.batch_size}; use 1 or more.")
        self._filter = SemanticFilter(self.backbone.tokenizer)

    def ask(self, question: str | Question, *, max_error: float | None = None) -> Reply:
        """With `max_error`, it abstains so that about that share of the answers it gives are wrong."""
        return next(self.ask_all([question], max_error=max_error))

    def ask_all(
        self, questions: Iterable[str | Question] | str | Path, *, max_error: float | None = None
    ) -> Iterator[Reply]:
        """Replies in the order of the questions, or of the file that holds them."""
        if max_error is not None and self.detector is None:
            raise VeridicalError("Abstaining needs a calibrated risk; train a detector and pass it as --detector.")
        threshold = self.detector.threshold(max_error) if self.detector and max_error is not None else None
        if isinstance(questions, str | Path):
            questions = list(read_questions(questions, need_answers=False))
        waiting = (Question(str(n), q) if isinstance(q, str) else q for n, q in enumerate(questions, 1))
        while window := list(islice(waiting, SORTING_WINDOW)):
            found: dict[int, Reply] = {}
            for batch, answers, signals in self.trace(window):
                found.update(
                    zip(map(id, batch), replies(batch, answers, signals, self.detector, threshold), strict=True)
                )
            yield from (found[id(question)] for question in window)

    def collect(
        self,
        questions: Sequence[Question] | str | Path,
        out: str | Path,
        *,
        labeller: Labeller | None = None,
        progress: Progress = unwatched,
    ) -> Collected:
        """Writes labelled traces to the folder `out`. A second call adds those that are missing."""
        if isinstance(questions, str | Path):
            questions = list(read_questions(questions))
        if len({question.id for question in questions if question.answers}) < len(questions):
            raise VeridicalError("Some questions share an id or have no accepted answer; give each its own of both.")
        labeller = labeller or AliasMatch()
        with TraceWriter(Path(out), self.source, labels=labeller.name, dtype=str(self.backbone.model.dtype)) as writer:
            missing = writer.missing(questions)
            saved = _saved(self.trace(missing), labeller, writer)
            for _ in progress(saved, "Collecting", len(questions), len(questions) - len(missing)):
                pass
            return Collected(*writer.counts(), new=len(missing))

    def trace(self, questions: Sequence[Question]) -> Iterator[Batch]:
        """Refuses unusable questions at once, and denoises each batch when it is asked for."""
        widths = [self.backbone.width(question.prompt, self.sampler.length) for question in questions]
        return self._batches(questions, widths)

    def _batches(self, questions: Sequence[Question], widths: list[int]) -> Iterator[Batch]:
        """Questions of like length go together, the longest first, so that a lack of memory shows at once."""
        order = sorted(range(len(questions)), key=lambda index: -widths[index])
        limit, done = self.backbone.max_rows or len(questions), 0
        while done < len(order):
            rows = min(limit, self.batch_size or self._rows([widths[i] for i in order[done : done + CPU_BATCH_TOKENS]]))
            batch = [questions[index] for index in order[done : done + rows]]
            try:
                answers, signals = self._denoise(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise VeridicalError(
                        "The device ran out of memory; lower --length or use a smaller model."
                    ) from None
                limit = len(batch) // 2
                continue
            done += len(batch)
            yield batch, answers, signals

    def _rows(self, widths: list[int]) -> int:
        """How many of the next questions make a good batch. A CPU pays in full for padding, so it gets little."""
        if self.backbone.model.device.type != "cpu":
            return max(1, GPU_BATCH_TOKENS // widths[0])
        alike = sum(width >= (1 - CPU_PADDING) * widths[0] for width in widths)
        return max(1, min(alike, CPU_BATCH_TOKENS // widths[0]))

    @torch.no_grad()
    def _denoise(self, batch: list[Question]) -> tuple[list[str], Signals]:
        prompts = [question.prompt for question in batch]
        seeds = [_seed(self.sampler.seed, prompt) for prompt in prompts]
        recorder = Recorder(self.backbone, self._filter, len(batch), self.sampler.length)
        self.backbone.run(prompts, self.sampler, seeds, recorder)
        answers, signals = recorder.finish()
        if self.source.question_pass:
            signals = replace(signals, question_states=self.backbone.embed(prompts).cpu())
        return answers, signals


def load(
    model: str | Path | None = None,
    *,
    detector: Detector | str | Path | None = None,
    device: str = "auto",
    dtype: str = "auto",
    batch_size: int | None = None,
    question_pass: bool = False,
    **sampler: Any,
) -> DiffusionModel:
    """Other keywords are fields of `Sampler`. A detector supplies the model and the sampler that it was trained on."""
    changes = parse_settings(sampler)
    if isinstance(detector, str | Path):
        detector = Detector.load(detector)
    known = detector.source if detector else Source(DEFAULT_MODEL)
    if detector and known.sampler is None:
        raise VeridicalError("The authors' traces record no sampler; to ask, train on ones from `diffusion collect`.")
    name = str(model or known.model)
    if Path(name).is_dir():
        name = str(Path(name).resolve())
    backbone = load_backbone(name, device, dtype)
    settings = replace(known.sampler or backbone.default_sampler, **changes)
    source = Source(name, backbone.weights, settings, question_pass or known.question_pass)
    return DiffusionModel(backbone, source, detector, batch_size)


def _saved(batches: Iterable[Batch], labeller: Labeller, writer: TraceWriter) -> Iterator[Question]:
    """Yields each question once its trace is on disk."""
    for batch, answers, signals in batches:
        writer.add(batch, answers, labeller.wrong(batch, answers), signals)
        yield from batch


def _seed(seed: int, prompt: str) -> int:
    """A question gets the same answer in any batch, and after any restart."""
    return int.from_bytes(hashlib.sha256(ascii((seed, prompt)).encode()).digest()[:7])
