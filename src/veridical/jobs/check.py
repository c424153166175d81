"""Checks a table of texts against their photos."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from veridical.api import VLM, checking, or_failure
from veridical.catalog import Settings
from veridical.engine.spans import Flow
from veridical.errors import ImageError, VeridicalError
from veridical.evaluation.benchmark import image_key
from veridical.files.photos import Photo, find_photos, open_photo
from veridical.files.tables import IMAGE_ALIASES, image_name, read_located_rows
from veridical.grounding.grounded import MAX_TEXT_CHARACTERS
from veridical.jobs.caption import row_key
from veridical.jobs.workers import Record
from veridical.records import Answer, Failure
from veridical.report.check_page import render
from veridical.report.html import PICTURE_SIDE

MOST_ON_A_PAGE = 1000
_ALIASES = {**IMAGE_ALIASES, "image_id": "image", **dict.fromkeys(("caption", "description", "alt_text"), "text")}


@dataclass(frozen=True, slots=True)
class Text:
    key: str
    image: str  # as the table names it
    photo: Path
    text: str
    id: Any

    @property
    def photos(self) -> tuple[Path]:
        return (self.photo,)


def read_texts(table: Path, folder: Path) -> list[Text]:
    """An image is a path from `folder`, or a name or id with no extension. Failed rows of `caption` are passed over."""
    if not folder.is_dir():
        raise VeridicalError(f"{folder} is not a folder; give --images the folder that holds the photos.")

    @cache
    def by_id() -> dict[tuple[Path, str], list[Path]]:
        """Each photo under its own folder, and under `folder`."""
        found: dict[tuple[Path, str], list[Path]] = {}
        for photo in find_photos([folder]):
            for within in {photo.parent, folder}:
                found.setdefault((within, image_key(photo.name)), []).append(photo)
        return found

    texts, seen = [], Counter[str]()
    for place, row in read_located_rows(table, ("image",), aliases=_ALIASES):
        if row.get("error") and not row.get("text"):
            continue
        name = image_name(place, row)
        if not isinstance(text := row.get("text"), str):
            raise VeridicalError(f"{place}: there is no text to check; give each row one, in a column named text.")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise VeridicalError(f"{place}: the text has over {MAX_TEXT_CHARACTERS:,} characters; check it in parts.")
        photo = folder / name.replace("\\", "/")
        if not re.search(r"\.[A-Za-z]+$", name) and not photo.is_file():
            within = photo.parent if photo.parent.is_dir() else folder  # train/1 is not val/1.jpg
            photo, *others = by_id().get((within, image_key(name)), [photo])
            if others:
                raise VeridicalError(f"{place}: {name!r} could be {photo} or {others[0]}; write the file's whole name.")
        content = row_key(name, text, row.get("id"))
        seen[content] += 1
        texts.append(Text(row_key(content, seen[content]), name, photo, text, row.get("id")))
    if not texts:
        raise VeridicalError(f"{table} holds no texts; give it rows with an image and a text.")
    return texts


def check_all(vlm: VLM, texts: Iterable[Text], settings: Settings) -> Iterator[Record]:
    """Each text's record, in order."""

    def check(text: Text) -> Flow[Record]:
        result = yield from or_failure(vlm.request(text.photo, "", checking(text.text, settings)), text.photo)
        return result.to_dict() | {"image": text.image, "key": text.key} | ({} if text.id is None else {"id": text.id})

    return vlm.scheduler.map(map(check, texts))


def page_of(records: Iterable[Record], texts: Sequence[Text]) -> str:
    """The failures and the riskiest texts."""
    photos = {text.key: text.photo for text in texts}

    def urgency(record: Record) -> float:
        return 2 if record.get("error") else -1 if record["risk"] is None else record["risk"]

    def beside_photo(record: Record) -> tuple[Answer | Failure, Photo | None]:
        if record.get("error"):
            return Failure(record["image"], record["error"]), None
        with suppress(ImageError):
            return Answer.from_dict(record), open_photo(photos[record["key"]], longest=PICTURE_SIDE)
        return Answer.from_dict(record), None

    current = (record for record in records if record["key"] in photos)
    return render(map(beside_photo, heapq.nlargest(MOST_ON_A_PAGE, current, key=urgency)))
