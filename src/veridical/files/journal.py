"""A JSONL output that a later run can finish, with each item in it exactly once."""

import json
import os
import shutil
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from veridical.errors import VeridicalError
from veridical.files.atomic import to_bytes, write_text, writing
from veridical.files.tables import read_json

FORMAT = "veridical-journal"
FORMAT_VERSION = 1

Record = dict[str, Any]


class Journal:
    """Every line of `path` is one record. The run's settings sit beside it, in `NAME.settings.json`.

    A record with an "error" is not done: the next run drops it and may try its item again.
    """

    def __init__(self, path: str | Path, settings: Mapping[str, Any], *, key: str = "image", afresh: str = "") -> None:
        """`afresh` is the option that would discard an earlier run, where the command has one."""
        self.path = Path(path)
        self.settings: Record = json.loads(json.dumps(dict(settings), default=str))
        self.key, self._afresh = key, afresh
        self._done: set[Hashable] = set()

    def __enter__(self) -> Self:
        target = self.path.resolve()
        if target.exists() and not target.is_file():
            raise VeridicalError(f"{self.path} is not an ordinary file; give the name of a file to write")
        with ExitStack() as stack:
            stack.enter_context(_locked(self.path))
            self._resume()
            self._file = stack.enter_context(target.open("ab", buffering=0))
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            os.fsync(self._file.fileno())

    def __contains__(self, key_value: Hashable) -> bool:
        return key_value in self._done

    def __len__(self) -> int:
        """How many items are done."""
        return len(self._done)

    def append(self, record: Mapping[str, Any]) -> None:
        if record[self.key] in self._done:
            raise ValueError(f"{record[self.key]!r} is already in {self.path}")
        line = to_bytes(json.dumps(record, ensure_ascii=False) + "\n")
        end = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._file.truncate(end)
            raise VeridicalError(
                f"cannot write {self.path}: {str(error.strerror).lower()}; make room and run the same command again"
            ) from error
        if not _failed(record):
            self._done.add(record[self.key])

    def records(self) -> Iterator[Record]:
        """Every record in the file, this run's failures included."""
        return (record for _, record in self._lines() if record is not None)

    def _resume(self) -> None:
        stored = read_settings(self.path)
        if stored is None and self.path.exists() and self.path.stat().st_size:
            raise VeridicalError(f"{self.path} exists and is not a run that can be resumed; choose another output")
        self._done.clear()
        untidy = False
        for _, record in self._lines():
            if record is None or _failed(record):
                untidy = True
            else:
                self._done.add(record[self.key])
        if self._done and (changes := list(differences(stored or {}, self.settings))):
            raise VeridicalError(
                f"{self.path} was started with other settings: {', '.join(changes)}; "
                f"restore them, {self._afresh and f'start afresh with {self._afresh}, '}or choose another output"
            )
        if untidy:
            with writing(self.path, overwrite=True) as file:
                file.writelines(line for line, record in self._lines() if record is not None and not _failed(record))
        if stored != self.settings:  # nothing is done yet, so a corrected command may take the file over
            header = {"format": FORMAT, "version": FORMAT_VERSION, "settings": self.settings}
            write_text(_settings_path(self.path), json.dumps(header, indent=2) + "\n", overwrite=True)

    def _lines(self) -> Iterator[tuple[bytes, Record | None]]:
        """Each line with its record, which is None for a blank line or a last one that was cut short."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                whole = line.endswith(b"\n")
                try:
                    record = json.loads(line)
                except ValueError:
                    if not line.strip() or (not whole and line.startswith((b"{", b"\0"))):
                        yield line, None
                        continue
                    record = None
                if not isinstance(record, dict) or self.key not in record:
                    raise VeridicalError(
                        f"{self.path}, line {number}: not a record of this run; remove it, or choose another output"
                    )
                yield line, record if whole else None


@contextmanager
def claim_folder(
    folder: Path, name: str, settings: Mapping[str, Any], key: str, written: Sequence[str], *, overwrite: bool = False
) -> Iterator[Journal]:
    """The journal `name` of a job that also writes the files or folders `written`. `overwrite` starts it afresh."""
    if folder.exists() and not folder.is_dir():
        raise VeridicalError(f"{folder} is a file; give --out a folder.")
    present = [folder / entry for entry in written if os.path.lexists(folder / entry)]
    if present and not overwrite and read_settings(folder / name) is None:
        raise VeridicalError(f"{present[0]} is not from an earlier run; add --overwrite, or choose another --out.")
    if overwrite:
        with _locked(folder / name):
            for path in [*present, folder / name]:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    with Journal(folder / name, settings, key=key, afresh="--overwrite") as journal:
        yield journal


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0).acquire()
    except Timeout:
        raise VeridicalError(f"another run is writing {path}; wait, or choose another output") from None
    with lock:
        yield


def read_settings(path: str | Path) -> Record | None:
    """The settings of the run that wrote the journal at `path`, or None if there was none."""
    beside = _settings_path(Path(path))
    if not beside.exists():
        return None
    header = read_json(beside)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise VeridicalError(f"{beside} was not written by Veridical; move it, or choose another output")
    if header["version"] != FORMAT_VERSION:
        raise VeridicalError(f"{path} is in format {header['version']}, not {FORMAT_VERSION}; upgrade Veridical")
    return header["settings"]


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from differences(before, after, f"{prefix}{name}.")
        elif before != after:
            yield f"{prefix}{name} was {before!r:.80} and is now {after!r:.80}"


def _settings_path(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f"{target.name}.settings.json")


def _failed(record: Mapping[str, Any]) -> bool:
    return record.get("error") is not None
