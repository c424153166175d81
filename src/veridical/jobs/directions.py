"""VTI's directions from a table of true and false captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from veridical.api import VLM
from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Item, find_images
from veridical.files.tables import IMAGE_ALIASES, read_located_rows
from veridical.methods.directions import difference
from veridical.models.prompt import Turn
from veridical.records import DEFAULT_PROMPT

_COLUMNS = ("image", "true", "false")
# `value` and `h_value` are the names in the file of VTI's authors.
_ALIASES = {**IMAGE_ALIASES, "image_id": "image", "value": "true", "h_value": "false", "question": "prompt"}
_PAIRS_AT_ONCE = 4  # each reads every layer with a span of its own


@dataclass(frozen=True)
class Pair:
    photo: Path
    prompt: str
    true: str
    false: str


def read_pairs(table: Path, folder: Path) -> list[Pair]:
    rows = list(read_located_rows(table, _COLUMNS, aliases=_ALIASES))
    names = [str(row["image"]).strip().replace("\\", "/") for _, row in rows]
    photos, pairs = {name: folder / name for name in names if (folder / name).is_file()}, []
    if elsewhere := [Item(name, name) for name in names if name not in photos]:
        photos |= find_images(elsewhere, folder)
    for name, (place, row) in zip(names, rows, strict=True):
        true, false = str(row["true"]).strip(), str(row["false"]).strip()
        if name not in photos:
            raise VeridicalError(f"{place}: {folder} has no photo {name!r}; check --images.")
        if not true or not false or true == false:
            raise VeridicalError(f"{place}: a caption is empty, or the two are the same; give a true and a false one.")
        pairs.append(Pair(photos[name], str(row.get("prompt") or "").strip() or DEFAULT_PROMPT, true, false))
    if len(pairs) < 2:
        raise VeridicalError(f"{table} holds fewer than two pairs; give some dozens.")
    return pairs


def differences(vlm: VLM, pairs: Sequence[Pair]) -> Iterator[Tensor]:
    def one(pair: Pair) -> Flow[Tensor]:
        prompt = vlm.model.prompt([Turn("user", [vlm.open(pair.photo), pair.prompt])], vlm.detail)
        return difference(vlm.model, vlm.scheduler.cache, prompt, pair.true, pair.false)

    return vlm.scheduler.map(map(one, pairs), rows=_PAIRS_AT_ONCE)
