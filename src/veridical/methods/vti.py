"""Visual and Textual Intervention (Liu et al., 2025), its textual half: each MLP leans towards true captions."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import normalize

from veridical.engine.edits import Edit
from veridical.engine.method import Method, Steering, Step
from veridical.engine.row import Row
from veridical.errors import VeridicalError
from veridical.methods.directions import Directions, read_directions
from veridical.methods.settings import settings


@dataclass(frozen=True, eq=False)
class Lean(Edit):
    directions: Directions  # not a tensor field, which would be copied for every token
    strength: float

    def mlp(self, layer: int, output: Tensor) -> Tensor:
        x = output.float()
        turned = normalize(x, dim=-1) + self.strength * self.directions.on(x.device)[layer]
        return (x.norm(dim=-1, keepdim=True) * normalize(turned, dim=-1)).to(output.dtype)


@settings
class VTI(Method):
    name = "vti"
    presets = {"paper": {"alpha": 0.9}, "code": {"alpha": 0.8}}  # noqa: RUF012
    ranges = {"alpha": (0.1, 1.5)}  # noqa: RUF012

    directions: Path | None = None
    alpha: NonNegativeFloat = 0.9

    def __post_init__(self) -> None:
        self._read()

    def start(self, row: Row) -> Steering:
        decoder, directions = row.model.decoder, self._read()
        layers = range(len(decoder.blocks) - 1)
        if directions.vectors.shape != (len(layers), decoder.embed.weight.shape[1]):
            raise VeridicalError(
                f"{self.directions} was made for {directions.model}, which has another shape; "
                "make one for this model with `veridical directions`."
            )
        if self.alpha:
            row.context.edits += (Lean(layers, directions, 0.1 * self.alpha),)
        return self

    def prepare(self, step: Step) -> None:
        if step.trace is not None:
            steered = sum(len(edit.layers) for edit in step.span.edits if isinstance(edit, Lean))
            step.trace[self.name] = {"steered_layers": steered}

    def _read(self) -> Directions:
        if self.directions is None:
            raise VeridicalError(
                "vti needs directions; make them with `veridical directions`, and add --set vti.directions=FILE."
            )
        return read_directions(self.directions)
