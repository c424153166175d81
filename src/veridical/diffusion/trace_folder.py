"""Traces on disk: a journal of answers, each of which points into the safetensors file of its batch."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from veridical.diffusion.authors_traces import read_authors_traces
from veridical.diffusion.questions import Question
from veridical.diffusion.signals import Signals
from veridical.diffusion.traces import Source, Trace, Traces
from veridical.errors import VeridicalError
from veridical.files.journal import Journal, read_settings
from veridical.models.tensor_files import read_tensors, write_tensors

FORMAT_VERSION = 1
JOURNAL, SIGNALS = "traces.jsonl", "signals"


class TraceWriter:
    def __init__(self, folder: Path, source: Source, **settings: Any) -> None:
        if folder.is_file():
            raise VeridicalError(f"{folder} is a file; give a folder for the traces.")
        self._folder = folder
        header = {"traces_version": FORMAT_VERSION, "source": asdict(source), **settings}
        self._journal = Journal(folder / JOURNAL, header, key="id")

    def __enter__(self) -> Self:
        self._journal.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._journal.__exit__(*error)

    def missing(self, questions: Sequence[Question]) -> list[Question]:
        """The questions that have no trace yet."""
        by_id = {question.id: question for question in questions}
        for record in self._journal.records():
            question = by_id.get(record["id"])
            if question and (question.prompt, list(question.answers)) != (record["question"], record["accepted"]):
                raise VeridicalError(
                    f"{self._folder} holds another question or other answers under the id {question.id!r}; "
                    "give new questions new ids, or choose another output."
                )
        return [question for question in questions if question.id not in self._journal]

    def add(
        self, questions: Sequence[Question], answers: Sequence[str], wrong: Sequence[bool], signals: Signals
    ) -> None:
        # The tensors go first, so that a kill leaves no row without them.
        batch = hashlib.sha256(ascii([question.id for question in questions]).encode()).hexdigest()[:16]
        write_tensors(_batch_path(self._folder, batch), signals.tensors())
        for row, question in enumerate(questions):
            trace = Trace(question.id, question.prompt, answers[row], wrong[row], dict(question.columns))
            self._journal.append(asdict(trace) | {"accepted": question.answers, "batch": batch, "row": row})

    def counts(self) -> tuple[int, int]:
        """How many traces there are, and how many of them are wrong."""
        return len(self._journal), sum(record["wrong"] for record in self._journal.records())


def read_traces(folder: str | Path) -> Traces:
    """Ours, or a folder of the DynHD authors' `.pt` files. Ordered by id, however they were batched."""
    folder = Path(folder)
    settings = read_settings(folder / JOURNAL)
    if settings is None:
        return read_authors_traces(folder)
    if settings.get("traces_version") != FORMAT_VERSION:
        raise VeridicalError(f"{folder} holds traces of another format than {FORMAT_VERSION}; upgrade Veridical.")
    rows, parts = [], []
    for batch, group in groupby(Journal(folder / JOURNAL, settings, key="id").records(), lambda r: r["batch"]):
        records = list(group)
        parts.append(Signals(**read_tensors(_batch_path(folder, batch)))[[record["row"] for record in records]])
        rows += [Trace(**{name: record[name] for name in Trace.__dataclass_fields__}) for record in records]
    if not rows:
        raise VeridicalError(f"{folder} holds no traces yet; run `veridical diffusion collect` again.")
    traces = Traces(Source.from_dict(settings["source"]), rows, Signals.join(parts))
    return traces.select(sorted(range(len(rows)), key=lambda index: rows[index].id))


def _batch_path(folder: Path, batch: str) -> Path:
    return folder / SIGNALS / f"{batch}.safetensors"
