"""Who runs a job. The model of this process is one worker; `jobs.cluster` has many, and runs this same code on each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from veridical import api
from veridical.models.hardware import choose_device, choose_dtype

Record = dict[str, Any]


class Piece(Protocol):
    """The least work that can be handed out."""

    @property
    def photos(self) -> Iterable[Path]: ...


P = TypeVar("P", bound=Piece)
Job = Callable[[api.VLM, Sequence[P]], Iterable[Record]]


class Hardware(NamedTuple):
    device: str
    dtype: str


class Workers(Protocol):
    def hardware(self) -> Hardware:
        """What "auto" comes to where the model runs."""

    def run(self, job: Job[P], pieces: Sequence[P], *, ordered: bool = False, singly: bool = False) -> Iterator[Record]:
        """The job's records. `ordered` keeps the pieces' order; `singly` is for pieces that each fill a batch."""


class OneWorker:
    """`loading` holds the keywords of `api.load`, which is called only once there is something to do."""

    def __init__(self, loading: Mapping[str, Any]) -> None:
        self._loading = loading

    @cached_property
    def _vlm(self) -> api.VLM:
        return api.load(**self._loading)

    def hardware(self) -> Hardware:
        device = choose_device(self._loading["device"])
        return Hardware(device.type, str(choose_dtype(self._loading["dtype"], device)).removeprefix("torch."))

    def run(self, job: Job[P], pieces: Sequence[P], *, ordered: bool = False, singly: bool = False) -> Iterator[Record]:
        return iter(job(self._vlm, pieces) if pieces else ())
