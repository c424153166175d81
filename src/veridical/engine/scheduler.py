"""Runs every request on one model. Requests join and leave between passes, and each fails alone."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

import torch

from veridical.engine.cache import Cache
from veridical.engine.passes import run_spans
from veridical.engine.spans import Background, Effect, Flow, Wait, Work
from veridical.models.hardware import keep_to_one_core
from veridical.models.vision_language import VisionLanguageModel

T = TypeVar("T")

_STARTING_AT_ONCE = 4  # photos being read ahead
_TOKENS_IN_A_PASS = 2048


class Job(Generic[T]):
    """A submitted request. `pieces` collects the text that it releases."""

    def __init__(self, flow: Flow[T], watched: bool) -> None:
        self.flow = flow
        self.watched = watched  # someone waits for each token, and not just for the whole batch
        self.pieces: deque[str] = deque()
        self.outcome: Future[T] = Future()
        self.needs: Effect | Future[Any] | None = None


class Scheduler:
    """Whoever waits for a result calls `step`; several threads may."""

    def __init__(self, model: VisionLanguageModel, max_rows: int | None = None) -> None:
        self.model = model
        with torch.inference_mode(False):
            self.cache = Cache(model.decoder)
        self.max_rows = max_rows or (48 if model.decoder.device.type == "cpu" else 128)
        self.queued: deque[Job[Any]] = deque()
        self.running: list[Job[Any]] = []
        self._threads = ThreadPoolExecutor(
            min(_STARTING_AT_ONCE, torch.get_num_threads()), initializer=keep_to_one_core
        )
        self._passes_until = 0.0
        self._lock = threading.RLock()

    def submit(self, flow: Flow[T], *, watched: bool = True) -> Job[T]:
        job = Job(flow, watched)
        self.queued.append(job)
        return job

    def cancel(self, job: Job[Any]) -> None:
        with self._lock, torch.inference_mode(False):
            if job.outcome.cancel():
                job.flow.close()
                for jobs in (self.running, self.queued):
                    if job in jobs:
                        jobs.remove(job)

    def follow(self, job: Job[Any]) -> Iterator[str]:
        """The job's text as it comes. Leaving early cancels the job."""
        try:
            while job.pieces or not job.outcome.done():
                if job.pieces:
                    yield job.pieces.popleft()
                else:
                    self.step()
            job.outcome.result()
        finally:
            self.cancel(job)

    def run(self, flow: Flow[T]) -> T:
        job = self.submit(flow)
        deque(self.follow(job), maxlen=0)
        return job.outcome.result()

    def map(self, flows: Iterable[Flow[T]], *, rows: int | None = None, ordered: bool = True) -> Iterator[T]:
        """Results in the order given, or as they finish. Only a few requests exist at any time."""
        flows, rows = iter(flows), rows or self.max_rows
        jobs: list[Job[T]] = []
        try:
            while True:
                room = min(rows - sum(not job.outcome.done() for job in jobs), 4 * rows - len(jobs))
                jobs += (self.submit(flow, watched=False) for flow in islice(flows, room))
                if not jobs:
                    return
                if ready := next((job for job in (jobs[:1] if ordered else jobs) if job.outcome.done()), None):
                    jobs.remove(ready)
                    yield ready.outcome.result()
                else:
                    self.step()
        finally:
            for job in jobs:
                self.cancel(job)

    def step(self) -> None:
        """Does the most urgent thing. Passes come last, so that as many requests as possible share each."""
        with self._lock, torch.inference_mode(False), torch.no_grad():
            self._admit()
            for job in self._needing(Future):
                if job.needs.done():
                    self._resume(job, job.needs.result)
            working, waiting, started = self._needing(Work), self._needing(list), time.perf_counter()
            work = min((job.needs for job in working), key=lambda work: work.pause, default=None)
            if work and not (work.pause and started < self._passes_until and any(j.watched for j in waiting)):
                self._serve([job for job in working if job.needs.function == work.function], _do_work)
                if work.pause:
                    self._passes_until = started + (1 + work.pause) * (time.perf_counter() - started)
            elif waiting:
                self._run_pass(waiting)
            elif reading := self._needing(Future):
                wait([job.needs for job in reading], timeout=0.05, return_when=FIRST_COMPLETED)
            for job in self._needing(Wait):
                self._resume(job, lambda: None)

    def _needing(self, kind: type) -> list[Any]:
        return [job for job in self.running if isinstance(job.needs, kind)]

    def _admit(self) -> None:
        while self.queued and len(self.running) < self.max_rows:
            if len(self._needing(Future)) >= _STARTING_AT_ONCE or any(j.needs.for_memory for j in self._needing(Wait)):
                return
            job = self.queued.popleft()
            self.running.append(job)
            self._resume(job, lambda: None)

    def _run_pass(self, jobs: list[Any]) -> None:
        # Requests that take several passes for a token fall into step if the passes with gradients go first.
        jobs = [job for job in jobs if any(span.objective for span in job.needs)] or jobs
        chosen, tokens = [], 0
        for job in jobs:
            size = sum(len(span.tokens) for span in job.needs)
            if tokens < _TOKENS_IN_A_PASS or size == len(job.needs):
                chosen.append(job)
                tokens += size
        self._serve(chosen, self._do_spans)

    def _do_spans(self, needs: Sequence[Any]) -> list[None]:
        run_spans([span for spans in needs for span in spans], self.model.decoder, self.cache)
        return [None] * len(needs)

    def _serve(self, jobs: list[Job[Any]], do: Callable[[Sequence[Any]], Sequence[Any]]) -> None:
        """Serves the jobs together. If that fails, as when memory runs out, it serves each half apart."""
        try:
            replies = do([job.needs for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                self._resume(jobs[0], partial(_raise, error))
                return
        else:
            for job, reply in zip(jobs, replies, strict=True):
                self._resume(job, partial(_identity, reply))
            return
        self._serve(jobs[: len(jobs) // 2], do)
        self._serve(jobs[len(jobs) // 2 :], do)

    def _resume(self, job: Job[Any], reply: Callable[[], Any]) -> None:
        try:
            try:
                advance = partial(job.flow.send, reply())
            except Exception as error:
                advance = partial(job.flow.throw, error)
            effect = advance()
            while isinstance(effect, str):
                job.pieces.append(effect)
                effect = next(job.flow)
        except StopIteration as finished:
            job.outcome.set_result(finished.value)
        except BaseException as error:
            job.outcome.set_exception(error)
            if not isinstance(error, Exception):
                raise
        else:
            job.needs = self._threads.submit(effect.function) if isinstance(effect, Background) else effect
        finally:
            if job.outcome.done():
                job.needs = None
                self.running.remove(job)


def _do_work(needs: Sequence[Work]) -> list[list[Any]]:
    items = [item for work in needs for item in work.items]
    results = iter(needs[0].function(items) if items else ())
    return [list(islice(results, len(work.items))) for work in needs]


def _identity(value: T) -> T:
    return value


def _raise(error: Exception) -> None:
    raise error
