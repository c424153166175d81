"""Fetches a benchmark's files from their publishers."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfileobj

from veridical.errors import VeridicalError, first_line
from veridical.files.atomic import writing


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None = None  # only where we have had the file and computed it
    members: tuple[str, ...] = ()  # what to take from a zip archive; by default everything

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]


@dataclass(frozen=True)
class Sources:
    files: tuple[Download, ...] = ()
    photos: tuple[Download, ...] = ()  # large, and not needed to score answers
    by_hand: str = ""  # what the user must fetch, and where


def fetch(download: Download, folder: Path, mirror: str | None = None) -> list[Path]:
    """The download's files in `folder`. Those already there are kept. A `mirror` serves the same file names."""
    import pooch  # slow to import, and every benchmark imports this module

    url = f"{mirror.rstrip('/')}/{download.name}" if mirror else download.url
    target = folder / download.name
    if not target.exists():
        pooch.get_logger().setLevel("WARNING")
        try:
            pooch.retrieve(url, download.sha256, download.name, folder, progressbar=True)
        except OSError as error:
            raise VeridicalError(f"cannot fetch {url} ({first_line(error):.100}); save it as {target}") from error
        except ValueError as error:
            cause = "is not the file that we know" if "hash" in str(error) else "is not a URL"
            raise VeridicalError(f"{url} {cause}; check it, or save the right file as {target}") from error
    elif download.sha256 and pooch.file_hash(str(target)) != download.sha256:
        raise VeridicalError(f"{target} differs from the published file; move it away to fetch that one")
    return list(_unpack(target, download.members)) if target.suffix == ".zip" else [target]


def _unpack(path: Path, members: tuple[str, ...]) -> Iterator[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in members or [name for name in archive.namelist() if not name.endswith("/")]:
                target = path.parent / member
                if not target.resolve().is_relative_to(path.parent.resolve()):
                    raise zipfile.BadZipFile(f"{member} lies outside it")
                if not target.exists():
                    with archive.open(member) as packed, writing(target) as file:
                        copyfileobj(packed, file)
                yield target
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise VeridicalError(f"cannot unpack {path} ({first_line(error)}); delete it and fetch it again") from error
