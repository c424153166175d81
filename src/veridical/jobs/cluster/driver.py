"""Hands a job out in parcels, and takes its records back as they come. It loads no model."""

import json
import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from os.path import exists
from pathlib import Path
from typing import Any, Self

import ray
import ray.data
from ray.exceptions import RayError, RayTaskError

from veridical.errors import VeridicalError, first_line
from veridical.jobs.cluster.actor import COLUMN, Actor, Outcome, hardware_here, pack
from veridical.jobs.cluster.connection import connected
from veridical.jobs.cluster.placement import Placement, place
from veridical.jobs.workers import Hardware, Job, P, Record

_PARCEL_FOR_A_CPU, _PARCEL_FOR_A_GPU = 32, 128  # pieces: enough to fill a batch, and little to lose with a worker
_RESTARTS = 3  # of each worker; Ray's default would try for ever on a model that does not fit


class Cluster:
    """`Workers` on Ray, each with its own model. It connects only once there is something to do."""

    def __init__(self, loading: Mapping[str, Any], address: str | None = None, workers: int | None = None) -> None:
        self._loading, self._address, self._workers = dict(loading), address, workers
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def hardware(self) -> Hardware:
        """Asks one worker, and holds all others to its dtype, which the run records."""
        asked = ray.remote(hardware_here).options(**self._placement.resources)
        with _explained():
            found: Hardware = ray.get(asked.remote(self._loading))
        self._loading["dtype"] = found.dtype
        return found

    def run(self, job: Job[P], pieces: Sequence[P], *, ordered: bool = False, singly: bool = False) -> Iterator[Record]:
        if not pieces:
            return iter(())
        return self._collect(self._dataset(job, self._parcels(pieces, singly), ordered))

    @cached_property
    def _placement(self) -> Placement:
        self._held.enter_context(connected(self._address))
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return place(machines, self._loading["device"], self._workers)

    def _parcels(self, pieces: Sequence[P], singly: bool) -> list[bytes]:
        usual = self._loading.get("batch_size") or (_PARCEL_FOR_A_GPU if self._placement.gpus else _PARCEL_FOR_A_CPU)
        size = 1 if singly else min(usual, math.ceil(len(pieces) / self._placement.workers))
        return [pack(pieces[start : start + size]) for start in range(0, len(pieces), size)]

    def _dataset(self, job: Job[P], parcels: Sequence[bytes], ordered: bool) -> ray.data.Dataset:
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        dataset = ray.data.from_items([{COLUMN: parcel} for parcel in parcels], override_num_blocks=len(parcels))
        context = dataset.context
        context.execution_options.preserve_order = ordered
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_no_progress_timeout_s = -1  # a parcel may rightly take hours on a CPU
        context.raise_original_map_exception = True
        # With more than one parcel in hand, the first worker to start would take the others' share of a small job.
        pool = ray.data.ActorPoolStrategy(
            size=min(self._placement.workers, len(parcels)), max_tasks_in_flight_per_actor=1
        )
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about `max_restarts`
            return dataset.map_batches(
                Actor,
                fn_constructor_args=(self._loading, pack(job), Path.cwd()),
                batch_size=1,
                compute=pool,
                max_restarts=_RESTARTS,
                **self._placement.resources,
            )

    def _collect(self, dataset: ray.data.Dataset) -> Iterator[Record]:
        with _explained():
            for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                for cell in batch[COLUMN]:
                    outcome = Outcome(**json.loads(cell))
                    yield from outcome.records
                    _check(outcome)


def _check(outcome: Outcome) -> None:
    if outcome.fault:
        raise VeridicalError(f"On the worker {outcome.machine}: {outcome.fault}")
    # A photo that is missing here too has its own failed record, as in a local run.
    if photo := next(filter(exists, outcome.unseen), None):
        raise VeridicalError(
            f"The worker {outcome.machine} cannot see {photo}; "
            "share the photos at the same path on every machine, and run the same command again."
        )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, VeridicalError):
            raise error.cause from None
        if isinstance(error.cause, ImportError):
            raise VeridicalError(f"A worker lacks a package ({first_line(error.cause)}); install it there.") from error
        raise  # a bug, which needs its traceback
    except RayError as error:
        raise VeridicalError(
            f"Ray gave up on a worker ({first_line(error)}); check that it has Veridical and enough memory, "
            "or lower --workers or --batch-size. The same command resumes."
        ) from error
