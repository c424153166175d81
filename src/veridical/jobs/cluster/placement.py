"""How many workers a cluster holds, and what each gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from veridical.errors import VeridicalError

_CORES_FOR_A_MODEL = 8  # every worker holds the weights, so a worker for each core would run out of memory
_CORES_BESIDE_A_GPU = 4  # they read photos


@dataclass(frozen=True)
class Placement:
    workers: int
    cores: int
    gpus: int

    @property
    def resources(self) -> dict[str, Any]:
        return {"num_cpus": self.cores, "num_gpus": self.gpus}


def place(machines: Sequence[Mapping[str, float]], device: str, workers: int | None = None) -> Placement:
    """`machines` holds the resources of each, by Ray's names."""
    wants_gpu = device.startswith("cuda")
    gpus = int(wants_gpu or (device == "auto" and any(machine.get("GPU") for machine in machines)))
    usable = [machine for machine in machines if machine.get("CPU", 0) >= 1 and machine.get("GPU", 0) >= gpus]
    if not usable:
        raise VeridicalError(f"The Ray cluster has no machine with a {'GPU' if gpus else 'CPU'}; add one.")

    def room(cores: int) -> int:
        return sum(int(min(m["CPU"] // cores, m["GPU"] if gpus else m["CPU"])) for m in usable)

    if workers is None:
        workers = room(1 if gpus else int(min(_CORES_FOR_A_MODEL, *(machine["CPU"] for machine in usable))))
    if workers > room(1):
        each = "a GPU" if gpus else "a core"
        raise VeridicalError(f"The Ray cluster holds {room(1)} workers with {each} each; lower --workers.")
    most = _CORES_BESIDE_A_GPU if gpus else int(max(machine["CPU"] for machine in usable))
    return Placement(workers, next(cores for cores in range(most, 0, -1) if room(cores) >= workers), gpus)
