"""Safetensors files that appear whole, and whose damage is reported in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def explained_writes(folder: Path) -> Iterator[None]:
    """For libraries that write tensors themselves, and report a full disk in errors of their own."""
    try:
        yield
    except (SafetensorError, RuntimeError) as error:
        if not re.search(r"I/O error|file write failed|unexpected pos", str(error)):
            raise
        raise VeridicalError(f"cannot write in {folder}; make room and run the same command again") from error
