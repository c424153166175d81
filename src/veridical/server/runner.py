"""The one thread that steps the scheduler. The event loop only leaves it notes, and so never waits for a pass."""

from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TypeAlias

from veridical.engine.scheduler import Job, Scheduler
from veridical.engine.spans import Flow
from veridical.records import Answer

# Pieces of text, and then one answer or error.
News: TypeAlias = str | Answer | BaseException


class Runner:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._notes: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._jobs: dict[Flow[Answer], tuple[Job[Answer], Callable[[News], object]]] = {}

    def submit(self, flow: Flow[Answer], tell: Callable[[News], object]) -> None:
        """`tell` is called on the engine's thread."""
        self._notes.put(lambda: self._jobs.__setitem__(flow, (self._scheduler.submit(flow), tell)))

    def cancel(self, flow: Flow[Answer]) -> None:
        self._notes.put(partial(self._drop, flow))

    def stop(self) -> None:
        self._notes.put(None)

    def run(self) -> None:
        """Makes the calling thread the engine's, until `stop`."""
        while True:
            while not (self._jobs and self._notes.empty()):
                if (note := self._notes.get()) is None:
                    return
                note()
            try:
                self._scheduler.step()
            except Exception as error:  # the scheduler's own, not a request's: nobody may be left waiting
                self._fail_all(error)
            self._report()

    def _report(self) -> None:
        for flow, (job, tell) in list(self._jobs.items()):
            if job.pieces:
                tell("".join(job.pieces))
                job.pieces.clear()
            if job.outcome.done():
                del self._jobs[flow]
                tell(job.outcome.exception() or job.outcome.result())

    def _fail_all(self, error: Exception) -> None:
        for flow, (_, tell) in list(self._jobs.items()):
            tell(error)
            self._drop(flow)

    def _drop(self, flow: Flow[Answer]) -> None:
        if entry := self._jobs.pop(flow, None):
            self._scheduler.cancel(entry[0])
