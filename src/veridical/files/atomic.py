"""Files that appear whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from veridical.errors import VeridicalError


@contextmanager
def writing(path: str | Path, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only if the block finishes."""
    if not overwrite and os.path.lexists(path):
        raise VeridicalError(f"{path} already exists; remove it or choose another name")
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise VeridicalError(f"{path} is not an ordinary file; give the name of a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str, *, overwrite: bool = False) -> None:
    with writing(path, overwrite=overwrite) as file:
        file.write(to_bytes(text))


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_bytes(text: str) -> bytes:
    # A file name that is not valid UTF-8 reaches Python as lone surrogates. Escaped, they survive a trip through JSON.
    return text.encode("utf-8", "backslashreplace")
