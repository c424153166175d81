"""Captions for files, folders and tables."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from veridical.api import VLM, or_failure
from veridical.engine.row import Options
from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.files.photos import find_photos
from veridical.files.tables import IMAGE_ALIASES, TABLE_SUFFIXES, image_name, read_located_rows


@dataclass(frozen=True, slots=True)
class Task:
    image: Path
    prompt: str
    id: Any = None  # the table's own
    from_table: bool = False  # a table may ask several things about one photo, so the photo cannot be the key

    @property
    def photos(self) -> tuple[Path]:
        return (self.image,)

    @property
    def key_field(self) -> str:
        return "key" if self.from_table else "image"

    @property
    def key(self) -> str:
        return row_key(str(self.image), self.prompt, self.id) if self.from_table else str(self.image)


def row_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps([str(part) for part in parts]).encode()).hexdigest()[:20]


def anchored(path: Path) -> Path:
    """The same spelling from any working directory. A linked photo keeps its own name."""
    return path.parent.resolve() / path.name


def list_tasks(paths: Sequence[Path], prompt: str) -> list[Task]:
    tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()]
    others = [path.resolve() if path.is_dir() else anchored(path) for path in paths if path not in tables]
    tasks = [Task(photo, prompt) for photo in find_photos(others)]
    if tables:
        tasks += [task for table in tables for task in _read_table(table, prompt)]
        tasks = list({task.key: task for task in (replace(task, from_table=True) for task in tasks)}.values())
    if not tasks:
        advice = "give a table with a row for each" if tables else "give a folder that holds some"
        raise VeridicalError(f"There are no photos in {', '.join(map(str, paths))}; {advice}.")
    return tasks


def refuse_moved(pending: Sequence[Task], done: Iterable[Mapping[str, Any]]) -> None:
    """Records name photos by their paths, so a folder that was renamed would be captioned a second time."""
    waiting = {task.image.name: task.image for task in pending}
    for record in done if waiting else ():
        if (old := Path(record["image"])).name in waiting and not old.parent.exists():
            raise VeridicalError(
                f"{old} is done, but seems to have moved to {waiting[old.name]}; move it back, or choose another --out."
            )


def caption_all(vlm: VLM, tasks: Iterable[Task], options: Options) -> Iterator[dict[str, Any]]:
    """Each task's record, as it finishes."""
    return vlm.scheduler.map((_caption(vlm, task, options) for task in tasks), ordered=False)


def _caption(vlm: VLM, task: Task, options: Options) -> Flow[dict[str, Any]]:
    record = (yield from or_failure(vlm.request(task.image, task.prompt, options), task.image)).to_dict()
    if task.from_table:
        record |= {"prompt": task.prompt, "key": task.key} | ({} if task.id is None else {"id": task.id})
    return record


def _read_table(table: Path, prompt: str) -> Iterator[Task]:
    """A photo's path counts from the table's folder."""
    for place, row in read_located_rows(table, ("image",), aliases={**IMAGE_ALIASES, "question": "prompt"}):
        name = image_name(place, row)
        own = "" if row.get("prompt") is None else str(row["prompt"]).strip()
        yield Task(anchored(table.parent / name.replace("\\", "/")), own or prompt, row.get("id"))
