"""Where a job's records go: resumable JSONL, and from it a CSV file if that is what was asked for."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from veridical.api import Generation, make_options
from veridical.catalog import describe
from veridical.errors import VeridicalError
from veridical.files.atomic import digest, write_text
from veridical.files.journal import Journal
from veridical.files.tables import columns_of, write_csv


def decoding_settings(keywords: Generation) -> dict[str, Any]:
    """All besides the model that decides the answers, with each method's defaults written out."""
    options = make_options(**keywords)
    decoding = {"methods": describe(options.methods), "max_tokens": options.max_tokens, "stop": options.stop}
    return decoding | asdict(options.sampling)


class Output:
    def __init__(self, path: Path, settings: Mapping[str, Any], *, key: str, overwrite: bool = False) -> None:
        self._csv = path if path.suffix.lower() == ".csv" else None
        self._overwrite = overwrite
        # Tells a CSV file that we wrote from one that the user wrote or has since edited.
        self._stamp = path.with_name(f".{path.name}.sha256")
        self.journal = Journal(path.with_name(f"{path.name}.jsonl") if self._csv else path, settings, key=key)
        self.errors: list[str] = []

    def __enter__(self) -> Self:
        self._check_csv()
        self.journal.__enter__()
        return self

    def add(self, record: Mapping[str, Any]) -> None:
        self.journal.append(record)
        if record.get("error"):
            self.errors.append(record["error"])

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if self._csv and kind is None:
                self._check_csv()
                draft = self._csv.with_name(f".{self._csv.name}.draft")
                write_csv(draft, self.journal.records(), columns=columns_of(self.journal.records()), overwrite=True)
                digests = [digest(path) for path in (self._csv, draft) if path.exists()]
                write_text(self._stamp, "\n".join(digests), overwrite=True)
                draft.replace(self._csv)
        finally:
            self.journal.__exit__()

    def _check_csv(self) -> None:
        if not self._csv or not self._csv.exists() or self._overwrite:
            return
        if not self._stamp.exists() or digest(self._csv) not in self._stamp.read_text():
            raise VeridicalError(f"{self._csv} holds your own changes; add --overwrite, or choose another output.")
