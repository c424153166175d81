"""A worker's side of a job, and how the job gets there."""

import io
import json
import os
import pickle
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import filterfalse
from os.path import exists
from pathlib import Path
from typing import Any

from ray.cloudpickle import CloudPickler

from veridical.engine.method import Method
from veridical.errors import VeridicalError
from veridical.jobs.workers import Hardware, Job, OneWorker, Record
from veridical.method_files import load_class, source_of

COLUMN = "parcel"  # Ray Data would force pieces and records into a table's types, so each parcel is one opaque cell


@dataclass
class Outcome:
    """What became of a parcel. A fault is reported and not raised, which keeps the records from before it."""

    machine: str
    records: list[Record] = field(default_factory=list)
    fault: str | None = None
    unseen: list[str] = field(default_factory=list)  # photos that this machine lacks


class Actor:
    """Whatever can fail waits for the first parcel, since Ray answers a failed start with pages of its own."""

    def __init__(self, loading: Mapping[str, Any], job: bytes, folder: Path) -> None:
        with suppress(OSError):  # relative paths then mean what they meant to the user; without any, it need not exist
            os.chdir(folder)
        self._worker, self._packed_job = OneWorker(loading), job

    @cached_property
    def _job(self) -> Job[Any]:
        return pickle.loads(self._packed_job)

    def __call__(self, batch: Mapping[str, Sequence[bytes]]) -> dict[str, list[str]]:
        return {COLUMN: [json.dumps(asdict(self._do(pickle.loads(parcel)))) for parcel in batch[COLUMN]]}

    def _do(self, pieces: Sequence[Any]) -> Outcome:
        outcome = Outcome(socket.gethostname())
        outcome.unseen = [*filterfalse(exists, (str(photo) for piece in pieces for photo in piece.photos))]
        try:
            for record in self._worker.run(self._job, pieces):
                outcome.records.append(record)
        except (VeridicalError, OSError) as error:
            outcome.fault = str(error)
        return outcome


def hardware_here(loading: Mapping[str, Any]) -> Hardware:
    return OneWorker(loading).hardware()


def pack(value: object) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer).dump(value)
    return buffer.getvalue()


class _Packer(CloudPickler):
    """A user's own method is in no module that a worker could import, so the worker runs its file."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Method) and (source := source_of(value)):
            return _own_class, source
        return super().reducer_override(value)


def _own_class(name: str, code_digest: str) -> type[Method]:
    path, _, class_name = name.rpartition(":")
    found = load_class(Path(path), class_name)
    if source_of(found) != (name, code_digest):
        raise VeridicalError(f"{path} is not the file that this run began with; restore it, or choose another output.")
    return found
