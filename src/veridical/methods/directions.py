"""VTI's directions: how hidden states differ between true and false captions, and the file that holds that."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from veridical.engine.cache import Cache
from veridical.engine.context import Context
from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.files.atomic import writing
from veridical.models.prompt import Prompt
from veridical.models.vision_language import VisionLanguageModel

FORMAT = "veridical-directions"
FORMAT_VERSION = "1"


@dataclass(frozen=True, eq=False)
class Directions:
    vectors: Tensor  # [layers - 1, hidden], each of length 1
    model: str
    _copies: dict[torch.device, Tensor] = field(default_factory=dict, repr=False)

    @classmethod
    def fit(cls, differences: Sequence[Tensor], model: str) -> "Directions":
        """Their mean plus their first principal component, with all layers taken as one vector."""
        flat = torch.stack(list(differences)).flatten(1)
        mean = flat.mean(0)
        component = torch.linalg.svd(flat - mean, full_matrices=False).Vh[0]
        direction = mean + component * (component @ mean).sign()  # a component's own sign is arbitrary
        return cls(torch.nn.functional.normalize(direction.view_as(differences[0]), dim=-1), model)

    def on(self, device: torch.device) -> Tensor:
        if device not in self._copies:
            self._copies[device] = self.vectors.to(device)
        return self._copies[device]

    def write(self, path: Path, *, overwrite: bool = False) -> None:
        header = {"format": FORMAT, "version": FORMAT_VERSION, "model": self.model}
        with writing(path, overwrite=overwrite) as file:
            file.write(save({"text": self.vectors.contiguous()}, header))


def difference(model: VisionLanguageModel, cache: Cache, prompt: Prompt, true: str, false: str) -> Flow[Tensor]:
    """What each layer hands to the next at the end of the true answer, minus the same for the false one."""
    answers = model.tokenizer([true, false], add_special_tokens=False, split_special_tokens=True)["input_ids"]
    longest = max(map(len, answers))
    if len(prompt) + longest > model.decoder.context_limit:
        raise VeridicalError(f"A caption of {longest:,} tokens does not fit in the model's context; shorten it.")
    states = []
    with closing(Context(model, cache, prompt, longest)) as context:
        for tokens in answers:
            last = yield from context.span(tokens)
            reads = [replace(last, keep=False, outputs=0, save_at=at) for at in range(1, len(model.decoder.blocks))]
            yield reads
            states.append(torch.cat([span.saved[1] for span in reads if span.saved]).float().cpu())
    return states[0] - states[1]


def read_directions(path: Path) -> Directions:
    if not path.is_file():
        raise VeridicalError(f"There is no file {path}; make it with `veridical directions`.")
    return _read(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4)  # rows that hold the same object share one edit
def _read(path: Path, _modified: int) -> Directions:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if (header.get("format"), header.get("version")) == (FORMAT, FORMAT_VERSION):
                return Directions(file.get_tensor("text"), header["model"])
    except SafetensorError:
        pass
    raise VeridicalError(
        f"{path} holds no directions in format {FORMAT_VERSION}; remake it with `veridical directions`."
    )
