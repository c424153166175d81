"""DLC for people with their own `generate` call."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import LogitsProcessor

from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.files.photos import ImageSource, open_photo
from veridical.methods.dlc import DLC, Calibration
from veridical.models.hardware import choose_device, choose_dtype
from veridical.models.scorer import Scorer

T = TypeVar("T")


class DLCLogitsProcessor(LogitsProcessor):
    """Give it one image for each prompt of the batch. Call `look_at` before another `generate`.

    `temperature` is that of the `generate` call; 0, for greedy decoding, is the fastest. Beam search hands over
    log-probabilities in place of logits, which DLC's formula is not made for.
    """

    def __init__(
        self,
        tokenizer: Any,
        images: ImageSource | Sequence[ImageSource],
        method: DLC | None = None,
        *,
        temperature: float = 1.0,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "auto",
    ) -> None:
        self.method, self.temperature = method or DLC(), temperature
        where = choose_device(device)
        self._scorer = Scorer(self.method.scorer, where, choose_dtype(dtype, where))
        self._decode = partial(tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        self.look_at(images)

    def look_at(self, images: ImageSource | Sequence[ImageSource]) -> None:
        self._rows = []
        self._prompt: Tensor | None = None
        for image in images if isinstance(images, list | tuple) else [images]:
            self._rows.append(Calibration(self.method, self._scorer, self._decode))
            finish(self._rows[-1].look_at([open_photo(image).image]))  # type: ignore[arg-type]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if len(scores) % len(self._rows):
            raise VeridicalError(f"DLC has {len(self._rows)} images for {len(scores)} rows; give one for each prompt.")
        if self._prompt is None or not torch.equal(input_ids[:, : self._prompt.shape[1]], self._prompt):
            self._prompt = input_ids.clone()
        generated = input_ids[:, self._prompt.shape[1] :].tolist()
        copies = len(scores) // len(self._rows)
        flows = (self._rows[i // copies].apply(generated[i], row, self.temperature) for i, row in enumerate(scores))
        return torch.stack([finish(flow) for flow in flows])


def finish(flow: Flow[T]) -> T:
    """Runs a flow that asks only for `Work`, without a scheduler."""
    try:
        work: Any = next(flow)
        while True:
            work = flow.send(work.function(work.items))
    except StopIteration as finished:
        return finished.value
