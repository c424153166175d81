"""A setting that names a layer, checked against the model."""

from veridical.engine.row import Row
from veridical.errors import VeridicalError


def layers_from(first: int, row: Row, setting: str) -> range:
    depth = len(row.model.decoder.blocks)
    if first >= depth:
        raise VeridicalError(f"{setting} is {first}, and the model has layers 0 to {depth - 1}; set it lower.")
    return range(first, depth)
