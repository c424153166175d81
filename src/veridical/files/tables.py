"""Rows from JSONL, JSON, CSV and TSV as people save them, and CSV that a spreadsheet shows as written."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from veridical.errors import VeridicalError
from veridical.files.atomic import writing

Row = dict[str, Any]

TABLE_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv")
IMAGE_ALIASES = dict.fromkeys(("file_name", "filename", "file", "path", "image_path", "photo"), "image")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # lines; spreadsheets put titles above the header
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class ColumnError(VeridicalError):
    """A table is well formed, but lacks a required column."""


def read_rows(
    path: str | Path, required: Sequence[str] = (), *, aliases: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """Each row, with lower-case keys. `aliases` maps other names of a column to ours, the preferred one first."""
    return (row for _, row in read_located_rows(path, required, aliases=aliases))


def read_located_rows(
    path: str | Path, required: Sequence[str] = (), *, aliases: Mapping[str, str] | None = None
) -> Iterator[tuple[str, Row]]:
    """`read_rows`, each row after its place ("a.csv, line 3") for the caller's own error messages."""
    columns = _Columns(tuple(required), aliases or {})
    with open_text(path) as file:
        head = list(islice(file, _HEADER_WITHIN))
        is_json = Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson") or (
            Path(path).suffix.lower() not in (".csv", ".tsv") and "".join(head).lstrip().startswith(("{", "["))
        )
        rows = _json_rows(path, chain(head, file), columns) if is_json else _csv_rows(path, head, file, columns)
        for place, raw in rows:
            if not isinstance(raw, dict):
                raise VeridicalError(f"{path}, {place}: expected an object with named fields, not {raw!r:.40}")
            row = columns.rename(raw)
            if missing := columns.missing(row):
                filled = ", ".join(name for name, value in row.items() if value is not None)
                raise ColumnError(f"{path}, {place}: no {missing}{filled and ', only '}{filled}; add or rename it")
            yield f"{path}, {place}", row


def read_json(path: str | Path) -> Any:
    with open_text(path) as file:
        return _parse(path, file.read())


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """A UTF-8 file with its line ends untouched. Failing to open or decode it is the user's to fix."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise VeridicalError(f'{path} is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in a spreadsheet)') from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise VeridicalError(f"cannot read {path}: {str(error.strerror).lower()}; check the path") from None


def write_csv(
    path: str | Path, rows: Iterable[Mapping[str, Any]], *, columns: Sequence[str] = (), overwrite: bool = False
) -> None:
    """Lists and objects become JSON. Text that would run as a formula gains a quote, which `read_rows` takes off.

    Given its `columns`, it holds one row in memory at a time.
    """
    if not columns:
        columns = columns_of(rows := list(rows))
    with writing(path, overwrite=overwrite) as file:
        text = codecs.getwriter("utf-8-sig")(file, "backslashreplace")  # without the mark, Excel assumes a code page
        writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({name: _to_cell(value) for name, value in row.items()} for row in rows)


def columns_of(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def image_name(place: str, row: Row) -> str:
    if not (name := str(row["image"]).strip()):
        raise VeridicalError(f"{place}: no photo is named; fill in its image.")
    return name


@dataclass(frozen=True)
class _Columns:
    required: tuple[str, ...]
    aliases: Mapping[str, str]

    def rename(self, raw: Mapping[str, Any]) -> Row:
        row = {_key(name): value for name, value in raw.items()}
        for alias, name in self.aliases.items():
            if alias in row and row.get(name) is None:
                row[name] = row[alias]
        return row

    def missing(self, row: Row) -> str:
        return " and no ".join(
            " or ".join(repr(n) for n in [name, *(a for a, ours in self.aliases.items() if ours == name)][:3])
            for name in self.required
            if row.get(name) is None
        )

    def fit(self, raw: Any) -> bool:
        return isinstance(raw, dict) and not self.missing(self.rename(raw))


def _key(name: str) -> str:
    return "_".join(name.lower().split())


def _parse(path: str | Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise VeridicalError(f"{path}, line {line}: not valid JSON ({error.msg}); repair that line") from None


def _json_rows(path: str | Path, lines: Iterator[str], columns: _Columns) -> Iterator[tuple[str, Any]]:
    """The layout decides, not the name: several benchmarks publish JSONL as `.json`."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    opening = list(islice(filled, 2))
    if not opening:
        return
    if len(opening) == 2 and re.fullmatch(r"\{.*\}", opening[0][1].strip()):
        for number, line in chain(opening, filled):
            yield f"line {number}", _parse(path, line, number)
        return
    text, at = "", 1
    for number, line in opening:
        text, at = text + "\n" * (number - at) + line, number + 1
    document = _parse(path, text + "".join(lines))
    if isinstance(document, dict) and not (columns.required and columns.fit(document)):
        tables = [v for v in document.values() if isinstance(v, list) and v and columns.fit(v[0])]
        if len(tables) == 1 and (columns.required or len(document) == 1):  # {"annotations": [...]} and the like
            document = tables[0]
    if isinstance(document, list):
        yield from ((f"item {number}", row) for number, row in enumerate(document, 1))
    else:
        yield f"line {opening[0][0]}", document


def _csv_rows(path: str | Path, head: list[str], rest: TextIO, columns: _Columns) -> Iterator[tuple[str, Row]]:
    if not "".join(head).strip():
        return
    skipped, delimiter = _find_header(path, head, columns)
    reader = csv.reader(chain(head[skipped:], rest), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        header = [_key(name) for name in next(reader)]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise VeridicalError(f"{path}, line {line}: two columns are named {twice[0]!r}; rename one")
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise VeridicalError(
                    f"{path}, line {line}: more cells than the header has; put quotes around text with {delimiter!r}"
                )
            if any(cell.strip() for cell in cells) and [_key(cell) for cell in cells] != header:
                yield f"line {line}", {name: _from_cell(c) for name, c in zip(header, cells, strict=False) if name}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise VeridicalError(f"{path}, line {line}: not valid CSV ({error}); check its quotes") from None


def _find_header(path: str | Path, head: list[str], columns: _Columns) -> tuple[int, str]:
    """The first line that names the required columns, and the delimiter that splits it most."""
    seen = []
    for index, line in enumerate(head):
        if not line.strip(_DELIMITERS + " \r\n") or line.lower().startswith("sep="):
            continue
        delimiter = max(_DELIMITERS, key=line.count)
        names = [name.strip().strip('"') for name in line.split(delimiter)]
        seen.append(columns.rename(dict.fromkeys(names, "")))
        if not columns.missing(seen[-1]):
            return index, delimiter
    missing = columns.missing(seen[0] if seen else {}) or "names"
    raise ColumnError(f"{path}: the header has no {missing}; name the columns in the first line")


def _to_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
