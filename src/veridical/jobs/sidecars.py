"""NAME.txt beside each photo, as training tools expect."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from veridical.errors import VeridicalError
from veridical.files.atomic import write_text
from veridical.files.photos import is_photo


class Sidecars:
    """Photos that share a stem, like a.jpg and a.png, get a.jpg.txt and a.png.txt."""

    def __init__(self, photos: Sequence[Path], *, overwrite: bool) -> None:
        if len(set(photos)) < len(photos):
            raise VeridicalError("A photo has several prompts but only one sidecar; leave out --sidecar.")
        folders = {photo.parent for photo in photos if photo.parent.is_dir()}
        neighbours = {path for folder in folders for path in folder.iterdir() if is_photo(path)} | set(photos)
        claimed = Counter((path.parent, name.casefold()) for path in neighbours for name in {path.stem, path.name})
        self._paths = {
            str(photo): photo.with_name(
                f"{photo.name if claimed[photo.parent, photo.stem.casefold()] > 1 else photo.stem}.txt"
            )
            for photo in photos
        }
        self._overwrite = overwrite

    def check(self, pending: Iterable[Path]) -> None:
        """A record is stored before its sidecar, so a sidecar with no record is the user's own."""
        for photo in () if self._overwrite else pending:
            if (path := self._paths[str(photo)]).exists():
                raise VeridicalError(f"{path} already exists; add --overwrite to replace such files.")

    def catch_up(self, done: Iterable[Mapping[str, Any]]) -> None:
        for record in done:
            if record["image"] in self._paths and (self._overwrite or not self._paths[record["image"]].exists()):
                self.write(record)

    def write(self, record: Mapping[str, Any]) -> None:
        if "text" in record:
            write_text(self._paths[record["image"]], record["text"] + "\n", overwrite=self._overwrite)
