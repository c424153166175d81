"""A data set's folder, in the files that DRScaffold's authors write."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from veridical.errors import VeridicalError, first_fault
from veridical.files.atomic import to_bytes, write_text, writing
from veridical.files.tables import read_json, read_located_rows
from veridical.scaffold.grading import with_category
from veridical.scaffold.records import SPLITS, STEPS, Annotation, Question, Record, Split
from veridical.scaffold.targets import FIELDS, JSON_PROMPT, target_of

ANNOTATIONS, SUMMARY = "drbench_annotations.jsonl", "summary.json"
CHAT_FILES: dict[Split, str] = {split: f"drbench_{split}.jsonl" for split in SPLITS}
_HEADER = {"format": "veridical-scaffold-data", "version": 1}
_SYSTEM = (
    "Reply with one JSON object and nothing else: "
    '{"thought_process":{"detected_entities":[names],"spatial_graph":[[subject,relation,object]],'
    f'"reasoning_steps":[four numbered steps: {", ".join(STEPS)}]}},"answer":text}}'
)


def write_dataset(folder: Path, records: Sequence[Record], dropped: Mapping[str, int]) -> dict[str, Any]:
    """Returns the summary."""
    _write_lines(folder / ANNOTATIONS, (record.model_dump(mode="json") for record in records))
    for split, name in CHAT_FILES.items():
        _write_lines(folder / name, (_chat_row(record) for record in records if record.split == split))
    summary: dict[Any, Any] = {
        **_HEADER,
        **{split: sum(record.split == split for record in records) for split in SPLITS},
        "discarded_annotations": dropped.get("inconsistent annotation", 0),
        "photos": len({record.image for record in records}),
        "categories": dict(Counter(record.qa.category for record in records).most_common()),
        "dropped": {reason: count for reason, count in dropped.items() if count},
    }
    write_text(folder / SUMMARY, json.dumps(summary, indent=2) + "\n", overwrite=True)
    return summary


def read_records(data: Path, split: Split, images: Path | None = None, *, whole_file: bool = False) -> list[Record]:
    """One split of a folder, or of a file. Photos that have moved are looked for under `images`."""
    path = data
    if data.is_dir():
        summary = read_json(data / SUMMARY) if (data / SUMMARY).is_file() else {}
        if summary.get("format") == _HEADER["format"] and summary["version"] != _HEADER["version"]:
            raise VeridicalError(f"{data} is in format {summary['version']}; upgrade Veridical.")
        path = data / (CHAT_FILES[split] if not (data / ANNOTATIONS).exists() else ANNOTATIONS)
        if not path.exists():
            raise VeridicalError(f"{data} has no {ANNOTATIONS}; give the folder that `scaffold build` wrote.")
    named: Split = next((own for own, name in CHAT_FILES.items() if name == path.name), split)
    records = list(_read(path, named))
    if not whole_file or data.is_dir():
        _refuse_leaks(path, records)
        records = [record for record in records if record.split == split]
    if not records:
        raise VeridicalError(f"{path} has no {split} questions; build with more photos, or other shares.")
    find = cache(lambda image: locate(image, images, path.parent))
    return [record.model_copy(update={"image": find(record.image)}) for record in records]


def read_exemplars(path: Path) -> list[Record]:
    return [record for record in _read(path, "train") if record.split == "train"]


def locate(image: Path, root: Path | None, beside: Path) -> Path:
    """Under `root`, the longest ending of the path that exists; the authors' files hold their own absolute paths."""
    parts = Path(str(image).replace("\\", "/")).parts
    moved = [root.joinpath(*parts[start:]) for start in range(image.is_absolute(), len(parts))] if root else []
    if found := next((path for path in [*moved, beside.joinpath(*parts)] if path.is_file()), None):
        return found.resolve()
    raise VeridicalError(f"The photo {image} is not there; give its folder with --images.")


def _read(path: Path, split: Split) -> Iterator[Record]:
    for place, row in read_located_rows(path):
        try:
            yield _from_chat(row, split) if "messages" in row else Record(**row)
        except ValidationError as error:
            raise VeridicalError(f"{place}: {first_fault(error)}; repair that row.") from None
        except (LookupError, TypeError, ValueError) as error:
            raise VeridicalError(f"{place}: not a chat row of DRScaffold's ({error!r:.80}); repair it.") from None


def _refuse_leaks(path: Path, records: Iterable[Record]) -> None:
    splits: dict[Path, Split] = {}
    for record in records:
        if (first := splits.setdefault(record.image, record.split)) != record.split:
            raise VeridicalError(f"{path}: {record.image} is in both {first} and {record.split}; keep it in one.")


def _chat_row(record: Record) -> dict[str, Any]:
    user = "<image>\n" + JSON_PROMPT.replace("{question}", record.qa.text.replace("<image>", "<image >"))
    turns = {"system": _SYSTEM, "user": user, "assistant": target_of(record.model_copy(update={"premises": {}})).text}
    messages = [{"role": role, "content": content} for role, content in turns.items()]
    return {"messages": messages, "images": [str(record.image)]}


def _from_chat(row: dict[str, Any], split: Split) -> Record:
    """Chat rows hold no category."""
    said = {message["role"]: message["content"] for message in row["messages"]}
    (image,), reply = row["images"], json.loads(said["assistant"])
    (asked,) = re.findall(r"^Question: (.*?)\s*^Output JSON:\s*\Z", said["user"], re.DOTALL | re.MULTILINE)
    options, kind = list[str](), "open_ended"
    if choices := re.fullmatch(r"(.*?)((?:\n[A-Z][.)] [^\n]*)+)\s+Answer with (.*)", asked, re.DOTALL):
        asked, options = choices[1], choices[2].strip().split("\n")
        kind = "multi_select" if "comma" in choices[3] else "single_choice"
    question = {"type": kind, "question": asked, "options": options, "answer": reply["answer"]}
    annotation = Annotation.of(*(reply["thought_process"][field] for field in FIELDS[:3]))
    return Record(
        image_id=image,
        image=image,
        split=split,
        qa=with_category(Question(**question), "Unknown"),
        annotation=annotation,
    )


def _write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with writing(path, overwrite=True) as file:
        file.writelines(to_bytes(json.dumps(row, ensure_ascii=False) + "\n") for row in rows)
