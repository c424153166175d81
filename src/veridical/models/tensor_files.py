"""Safetensors files that appear whole, and whose damage is reported in one line."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from veridical.errors import VeridicalError
from veridical.files.atomic import writing


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with writing(path, overwrite=True) as file:
        file.write(save({name: tensor.clone().contiguous() for name, tensor in tensors.items()}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        raise VeridicalError(f"{path} is missing or damaged; copy the whole folder again, or make it anew.") from None
