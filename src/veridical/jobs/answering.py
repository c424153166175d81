"""A benchmark's items answered in batches that replay identically, and that each pay their own way."""

import copy
import time
import zlib
from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import Any

from veridical.api import VLM
from veridical.engine.method import Method, Step
from veridical.engine.row import Options
from veridical.engine.scheduler import Scheduler
from veridical.engine.spans import Background, Flow
from veridical.errors import ImageError
from veridical.evaluation.benchmark import Item
from veridical.evaluation.selection import Selection
from veridical.files.photos import Photo
from veridical.records import Answer

Record = dict[str, Any]

IMAGES_IN_A_BATCH = 32
_WARM_UP_TOKENS = 2


def answer_all(
    vlm: VLM, selection: Selection, options: Options, batch_size: int, done: Container[str] = ()
) -> Iterator[Record]:
    """The record of each item that is not done.

    Rounding depends on which rows share a pass, so batches are fixed, and one that was cut short runs again whole.
    """
    images, warm = selection.images, False
    for start in range(0, len(images), batch_size):
        batch = selection.only(images[start : start + batch_size])
        if all(item.id in done for item in batch.items):
            continue
        if not warm:  # loading helper models and packing weights are not the method's cost
            answer_batch(vlm, replace(batch, items=[replace(batch.items[0], max_tokens=_WARM_UP_TOKENS)]), options)
            warm = True
        yield from (record for record in answer_batch(vlm, batch, options) if record["id"] not in done)


def answer_batch(vlm: VLM, batch: Selection, options: Options) -> Sequence[Record]:
    """Nothing is left from earlier batches. `seconds` is an equal share of the batch's time; `latency` the wait."""
    vlm = copy.copy(vlm)
    vlm.model.forget()
    vlm.scheduler = Scheduler(vlm.model, vlm.scheduler.max_rows)

    @cache
    def photo(image: str) -> Photo:
        return vlm.open(batch.photos[image])

    def answer(item: Item) -> Flow[Record]:
        named = {"id": item.id, "image": item.image}
        first = _FirstStep()
        seed = zlib.crc32(f"{options.sampling.seed}/{item.id}".encode())  # or all items would draw the same noise
        methods = (*options.methods, first) if item.yes_no else options.methods
        own = Options(methods, replace(options.sampling, seed=seed), item.max_tokens)
        try:
            result = yield from _without_threads(vlm.request(photo(item.image), item.prompt, own))
        except ImageError as error:
            return named | {"error": str(error)}
        return named | result.to_dict() | named | {"asked": item.prompt, "latency": result.seconds} | first.margin()

    started = time.perf_counter()
    records = list(vlm.scheduler.map(map(answer, batch.items)))
    spent = time.perf_counter() - started
    answered = [record for record in records if "error" not in record]
    for record in answered:
        record["seconds"] = round(spent / len(answered), 6)
    return records


class _FirstStep(Method):
    """Holds on to the first step, whose logits the other methods go on changing."""

    step: Step | None = None

    def contrast(self, step: Step) -> None:
        self.step = self.step or step

    def margin(self) -> Record:
        step, self.step = self.step, None  # the step leads back here, and the cycle would keep its photo alive
        if step is None:
            return {}
        margin = step.row.model.yes_margin(step.logits if step.uncut is None else step.uncut)
        return {"margin": float(margin)} if margin.isfinite() else {}


def _without_threads(flow: Flow[Answer]) -> Flow[Answer]:
    """Does background work on the spot, since a thread's timing would decide which rows share a pass."""
    with closing(flow):
        reply = None
        while True:
            try:
                effect = flow.send(reply)
            except StopIteration as finished:
                return finished.value
            reply = effect.function() if isinstance(effect, Background) else (yield effect)
