"""A benchmark's items answered in batches that replay identically, and that each pay their own way."""

import copy
import math
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from veridical.api import VLM
from veridical.engine.method import Method, Step
from veridical.engine.row import Options
from veridical.engine.scheduler import Scheduler
from veridical.engine.spans import Background, Flow
from veridical.errors import ImageError, PromptTooLongError
from veridical.evaluation.benchmark import Item
from veridical.evaluation.selection import Selection
from veridical.jobs.workers import Record
from veridical.models.prompt import Prompt, Turn
from veridical.records import Answer

IMAGES_IN_A_BATCH = 32
_WARM_UP_TOKENS = 2
_ROUNDING = 5e-5  # of a risk


class Batch:
    """Items whose photos are read and encoded once for all methods, each of which is charged that time.

    Rounding depends on which rows share a pass, so a batch that was cut short runs again whole.
    """

    def __init__(self, vlm: VLM, selection: Selection) -> None:
        self.vlm, self.selection = copy.copy(vlm), selection
        self._prompts: dict[str, Prompt] = {}
        vlm.model.forget()
        started = time.perf_counter()
        for image, item in {item.image: item for item in selection.items}.items():
            with suppress(ImageError, PromptTooLongError):  # each of its items will report it
                turn = Turn("user", [vlm.open(selection.photos[image]), item.prompt])
                self._prompts[image] = vlm.model.prompt([turn], vlm.detail)
                vlm.model.encode(self._prompts[image])
        self._encoding_seconds = time.perf_counter() - started

    def warm_up(self, options: Options) -> None:
        """Loading helper models and packing weights are not a method's cost."""
        self._run([replace(self.selection.items[0], max_tokens=_WARM_UP_TOKENS)], options)

    def answer(self, options: Options) -> Sequence[Record]:
        """`seconds` is an equal share of the batch's time; `latency` is the item's wait once its photo is encoded."""
        started = time.perf_counter()
        records = self._run(self.selection.items, options)
        spent = self._encoding_seconds + time.perf_counter() - started
        answered = [record for record in records if "error" not in record]
        for record in answered:
            record["seconds"] = round(spent / len(answered), 6)
        return records

    def _run(self, items: Sequence[Item], options: Options) -> list[Record]:
        vlm = self.vlm
        vlm.model.forget(but=self._prompts.values())
        vlm.scheduler = Scheduler(vlm.model, vlm.scheduler.max_rows)
        return list(vlm.scheduler.map(self._answer(item, options) for item in items))

    def _answer(self, item: Item, options: Options) -> Flow[Record]:
        named = {"id": item.id, "image": item.image}
        first = _FirstStep()
        seed = zlib.crc32(f"{options.sampling.seed}/{item.id}".encode())  # or all items would draw the same noise
        methods = (*options.methods, first) if item.yes_no else options.methods
        own = Options(methods, replace(options.sampling, seed=seed), item.max_tokens)
        known = self._prompts.get(item.image)
        photo = known.album.photos[0] if known else self.selection.photos[item.image]
        try:
            result = yield from _without_threads(self.vlm.request(photo, item.prompt, own))
        except (ImageError, PromptTooLongError) as error:
            return named | {"error": str(error)}
        margin = first.margin() | (_witnessed_margin(result) if item.yes_no else {})
        return named | result.to_dict() | named | {"asked": item.prompt, "latency": result.seconds} | margin


@dataclass(frozen=True)
class Share:
    """The items of one batch, and the arms that have yet to answer them."""

    selection: Selection
    arms: Mapping[str, Options]

    @property
    def photos(self) -> Iterable[Path]:
        return self.selection.photos.values()


class Answering:
    """A job that gives {"arm": its name, "answer": a record}. It keeps the last batch, which `tune` asks again."""

    def __init__(self) -> None:
        self._batch: Batch | None = None
        self._warm: set[str] = set()

    def __call__(self, vlm: VLM, shares: Iterable[Share]) -> Iterator[Record]:
        for share in shares:
            if self._batch is None or self._batch.selection != share.selection:
                self._batch = Batch(vlm, share.selection)
            for name, options in share.arms.items():
                if name not in self._warm:
                    self._batch.warm_up(options)
                    self._warm.add(name)
                yield from ({"arm": name, "answer": record} for record in self._batch.answer(options))


class _FirstStep(Method):
    """Holds on to the first step, whose logits the other methods go on changing."""

    step: Step | None = None

    def contrast(self, step: Step) -> None:
        if not step.row.tokens:  # an adapter's answer is a row of its own, after its reasoning
            self.step = step

    def margin(self) -> Record:
        step, self.step = self.step, None  # the step leads back here, and the cycle would keep its photo alive
        if step is None:
            return {}
        margin = step.row.model.yes_margin(step.logits if step.uncut is None else step.uncut)
        return {"margin": float(margin)} if margin.isfinite() else {}


def _witnessed_margin(answer: Answer) -> Record:
    """Where an answer's yes or no is itself a checked claim, the witnesses chose it, and its odds are theirs."""
    for claim in answer.claims[:1]:
        if claim.start == 0 and claim.risk is not None and (word := claim.text.lower()) in ("yes", "no"):
            odds = math.log((1 - claim.risk + _ROUNDING) / (claim.risk + _ROUNDING))
            return {"margin": odds if word == "yes" else -odds}
    return {}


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
