"""What every benchmark offers: items to ask, a reader of answers, and scores.

To add one, write `evaluation/NAME.py` with a subclass of `Benchmark`, and name it there as `BENCHMARK`.
"""

import filecmp
import importlib
import math
import operator
import os
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from veridical import evaluation
from veridical.errors import VeridicalError
from veridical.evaluation import text
from veridical.evaluation.downloads import Sources
from veridical.evaluation.scores import Metric, Scores, Tally
from veridical.files.tables import ColumnError, Row, read_located_rows
from veridical.records import DEFAULT_PROMPT

if TYPE_CHECKING:
    from veridical.chat import Chat

Choice = TypeVar("Choice")

# Other people's names for our columns, the preferred one first.
_ANSWER_NAMES = ("model_answer", "response", "prediction", "pred", "output", "caption", "answer")
ALIASES = {
    **dict.fromkeys(_ANSWER_NAMES, "text"),
    "question_id": "id",
    **dict.fromkeys(("image_id", "file_name", "filename", "image_path"), "image"),
    **dict.fromkeys(("query", "prompt"), "question"),
}


class NoQuestionsError(VeridicalError):
    """The data holds none of the benchmark's questions."""


@dataclass(frozen=True)
class Item:
    """One thing to ask a model. `image` is a file name, under a sub-folder where names repeat."""

    id: str
    image: str
    prompt: str = DEFAULT_PROMPT
    yes_no: bool = False
    max_tokens: int = 512


@dataclass(frozen=True)
class Response:
    """A model's answer to an item. `margin` is log p(yes) - log p(no) at its first token."""

    item: Item
    text: str
    margin: float | None = None
    finish_reason: str | None = None
    seconds: float | None = None


@dataclass
class Answers:
    responses: list[Response]
    failed: int = 0  # rows that hold an error in place of an answer


@dataclass(frozen=True)
class Options:
    data: Sequence[str | Path] = ()  # the benchmark's own files, or folders that hold them
    images: Path | None = None  # for a judge that sees the photos
    judge: "Chat | None" = None
    split: str | None = None
    lenient: bool = False  # read yes and no as a person would, not by the official rule
    seed: int = 0  # for questions that are built from annotations

    def __post_init__(self) -> None:
        for path in self.data:
            if not Path(path).exists():
                raise VeridicalError(f"{path} does not exist; check --data")

    def find(self, *patterns: str) -> list[Path]:
        """The files named outright that have a pattern's suffix, and those in folders that match a pattern."""
        found = []
        for root in map(Path, self.data):
            if root.is_dir():
                for folder, _, names in sorted(os.walk(root)):
                    wanted = (n for n in sorted(names) if any(fnmatch(n.lower(), p) for p in patterns))
                    found += [Path(folder, name) for name in wanted if not name.startswith(".")]
            elif root.suffix.lower() in {Path(pattern).suffix for pattern in patterns}:
                found.append(root)
        return list({path.resolve(): path for path in found}.values())


@dataclass
class Benchmark(ABC):
    options: Options = field(default_factory=Options)

    name: ClassVar[str]  # the same as its file's
    sources: ClassVar[Sources] = Sources()
    tradeoff: ClassVar[tuple[str, str] | None] = None  # the metrics of saying more and of inventing, for a plot

    @abstractmethod
    def items(self) -> list[Item]:
        """Everything that the data allows asking, with an image's items side by side."""

    @abstractmethod
    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        """The benchmark's own metrics. `tally` is empty and covers the responses' images."""

    def lacking(self) -> list[str]:
        """A note for each missing file of the official scorer's, which can be given before any answer."""
        return []

    def read(self, path: str | Path) -> Answers:
        """Answers from our records or anyone's table. A row that matches no item is an error."""
        try:
            _ = self.by_id
        except NoQuestionsError:  # several benchmarks' answer files carry the questions and the truth
            self.options = replace(self.options, data=[*self.options.data, path])
        answers = Answers([])
        rows = []
        for place, row in self.rows(Path(path)):
            if row.get("error"):
                answers.failed += 1
            elif row.get("text") is None or isinstance(row["text"], list | dict):
                raise VeridicalError(f"{place}: no answer; give it as text in a 'text', 'caption' or 'response' field")
            else:
                rows.append((place, row))
        if not rows:
            raise VeridicalError(f"{path} holds no answers; give a file with one answer in each row")
        places: dict[str, str] = {}
        for (place, row), item in zip(rows, self.match(Path(path), rows), strict=True):
            if item.id in places:
                raise VeridicalError(f"{place}: {item.id} was answered before ({places[item.id]}); keep one answer")
            places[item.id] = place
            margin, seconds = (_number(place, row, name) for name in ("margin", "seconds"))
            answers.responses.append(Response(item, _text(row["text"]), margin, row.get("finish_reason"), seconds))
        return answers

    def rows(self, path: Path) -> Iterable[tuple[str, Row]]:
        return read_answer_rows(path)

    def match(self, path: Path, rows: Sequence[tuple[str, Row]]) -> Iterable[Item]:
        """The item that each row answers."""
        return match_rows(rows, self.by_id)

    def score(self, answers: Answers | Iterable[Response]) -> Scores:
        answers = answers if isinstance(answers, Answers) else Answers(list(answers))
        if not answers.responses:
            raise VeridicalError("there are no answers to score; run the benchmark on at least one image")
        tally = Tally(response.item.image for response in answers.responses)
        scores = self.measure(answers.responses, tally)
        scores.metrics += _side_effects(answers.responses, Tally(tally.images))
        if answers.failed:
            scores.notes.append(f"Rows that hold an error, and were left out: {answers.failed}.")
        if empty := sum(not response.text.strip() for response in answers.responses):
            scores.notes.append(f"Empty answers, which were scored: {empty}.")
        return scores

    def judge(self) -> "Chat":
        if self.options.judge is None:
            raise VeridicalError(f"{self.name} is scored by a judge; name a model with --judge, and its --judge-url")
        return self.options.judge

    @cached_property
    def by_id(self) -> dict[str, Item]:
        return {item.id: item for item in self.items()}


def open_benchmark(name: str, data: Sequence[str | Path] = (), **options: Any) -> Benchmark:
    """`options` are the fields of `Options`."""
    kind = _benchmark_in(name.lower()) if name.lower() in _modules() else None
    if kind is None:
        raise VeridicalError(f"there is no benchmark {name!r}; choose from {', '.join(benchmark_names())}")
    return kind(Options(data, **options))


def benchmark_names() -> list[str]:
    return [name for name in _modules() if _benchmark_in(name)]


def find_images(items: Iterable[Item], folder: str | Path) -> dict[str, Path]:
    """The file in `folder` for each item's `image`. Images that are not there are left out."""
    from veridical.files.photos import find_photos  # scoring text alone need not wait for the image codecs

    found: dict[tuple[str, str], list[Path]] = {}
    for path in find_photos([folder]):
        for parent in {"", *map(str.lower, path.resolve().parent.parts[-2:])}:
            found.setdefault((parent, image_key(path.name)), []).append(path)
    keys = {item.image: (PurePosixPath(item.image).parent.name.lower(), image_key(item.image)) for item in items}
    return {image: _photo_named(image, found[key]) for image, key in keys.items() if key in found}


def _photo_named(image: str, paths: Sequence[Path]) -> Path:
    """Among photos with one key, the one whose path ends most like the name, and then the one nearest the top."""
    backwards = PurePosixPath(image).parts[::-1]

    def likeness(path: Path) -> tuple[int, int]:
        return _shared_start(backwards, path.parts[::-1]), -len(path.parts)

    first, *others = _best(paths, likeness)
    if differing := [path for path in others if not filecmp.cmp(first, path, shallow=False)]:
        raise VeridicalError(f"{image} could be {first} or {differing[0]}; give --images a folder with only one")
    return first


def image_key(name: Any) -> str:
    """One spelling for a photo's id, file name and path. COCO's releases name the same photo differently."""
    stem = re.sub(r"\.[A-Za-z]{3,4}$", "", re.split(r"[/\\]", str(name).strip())[-1])
    return plain_id(re.sub(r"^COCO_[a-z]+\d{4}_", "", stem))


def plain_id(value: Any) -> str:
    """139, 139.0, "139" and "000139" are one id."""
    number = re.fullmatch(r"0*(\d+)(\.0+)?", str(value).strip())
    return number[1] if number else str(value).strip()


def read_answer_rows(path: Path) -> Iterator[tuple[str, Row]]:
    for place, row in read_located_rows(path, ("text",), aliases={**ALIASES, "error": "text"}):
        other = next((row[name] for name in _ANSWER_NAMES if row.get(name) is not None), row["text"])
        if other != row["text"] and "?" in str(row["text"]):  # answers added to a file whose "text" is the question
            row |= {"question": row["text"], "text": other}
        yield place, row


def unanswered(responses: Sequence[Response], expected: int) -> list[str]:
    missing = expected - len(responses)
    return [f"Items without an answer, which were left out: {missing} of {expected}."] if missing else []


def has_columns(path: Path, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> bool:
    """Whether a table's first row has these columns, to tell a benchmark's files from their neighbours."""
    try:
        return next(read_located_rows(path, names, aliases=aliases), None) is not None
    except ColumnError:
        return False


def match_rows(rows: Sequence[tuple[str, Row]], items: Mapping[str, Item]) -> Iterator[Item]:
    """By id, else by image and question, else by position. What a row says of its item must agree with it."""
    in_order = list(items.values())
    about: dict[str, dict[str, list[Item]]] = {}  # by image, then by first sentence
    for known in in_order:
        about.setdefault(image_key(known.image), {}).setdefault(text.first_sentence(known.prompt), []).append(known)
    answered: set[str] = set()
    for position, (place, row) in enumerate(rows):
        image = "" if row.get("image") is None else image_key(row["image"])
        question = text.squeeze(str(row.get("question") or ""))
        asked = about.get(image, {})
        if row.get("id") not in (None, ""):
            item, named = items.get(plain_id(row["id"])), f"the id {row['id']!r}"
        elif image and question:
            same = _closest(question, asked.get(text.first_sentence(question), []))
            item = min(same, key=lambda each: each.id in answered, default=None)
            named = f"{text.first_sentence(question)!r} about {image}"
        elif len(alone := list(chain(*asked.values()))) == 1:
            item, named = alone[0], ""
        elif len(rows) == len(in_order):
            item, named = in_order[position], ""
        else:
            raise VeridicalError(f"{place}: no id, and {len(rows)} rows for {len(items)} questions; add an 'id' field")
        if item is None:
            raise VeridicalError(f"{place}: the benchmark's files do not have {named}; check --data")
        key, opening = image_key(item.image), text.first_sentence(item.prompt)
        if image not in ("", key) or (
            question and (opening not in question or item not in _closest(question, about[key][opening]))
        ):
            raise VeridicalError(f"{place}: {item.id} asks {item.prompt!r} of {item.image}, not this; check --data")
        answered.add(item.id)
        yield item


def _closest(question: str, items: Sequence[Item]) -> list[Item]:
    """Those that agree longest with the question. An image's two MME questions may share their first sentence."""
    return _best(items, lambda item: _shared_start(question, text.squeeze(item.prompt)))


def _shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, first, second))))


def _best(choices: Sequence[Choice], merit: Callable[[Choice], Any]) -> list[Choice]:
    if len(choices) < 2:
        return list(choices)
    highest = max(map(merit, choices))
    return [choice for choice in choices if merit(choice) == highest]


def _side_effects(responses: Sequence[Response], tally: Tally) -> list[Metric]:
    """What a method may give up for a better score: length, fluency, finished answers and time."""
    for response in responses:
        if not response.item.yes_no:
            repeated, grams = text.repeated_ngrams(response.text)
            tally.add(response.item.image, texts=1, words=len(response.text.split()), repeated=repeated, grams=grams)
            if response.finish_reason:
                tally.add(response.item.image, ended=1, truncated=response.finish_reason == "length")
        if response.seconds:
            tally.add(response.item.image, timed=1, seconds=response.seconds)
    metrics = {
        "texts": [
            Metric("words", "words", tally.ratio("words", "texts"), percent=False),
            Metric("repetition", "repeated 4-grams", tally.ratio("repeated", "grams"), "lower"),
        ],
        "ended": [Metric("truncated", "cut off", tally.ratio("truncated", "ended"))],
        "timed": [Metric("seconds", "seconds", tally.ratio("seconds", "timed"), percent=False, digits=2)],
    }
    return [metric for count, some in metrics.items() if tally.total(count) for metric in some]


def _text(value: Any) -> str:
    return ("Yes" if value else "No") if isinstance(value, bool) else str(value)


def _number(place: str, row: Row, name: str) -> float | None:
    if str(row.get(name)).strip().lower() in ("none", "", "nan", "na", "n/a"):
        return None
    try:
        if math.isfinite(number := float(row[name])):
            return number
    except (TypeError, ValueError):
        pass
    raise VeridicalError(f"{place}: {name} is {row[name]!r}; write a number such as 1.5, or leave it out")


def _modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(evaluation.__path__)]


def _benchmark_in(module: str) -> type[Benchmark] | None:
    return getattr(importlib.import_module(f"{__package__}.{module}"), "BENCHMARK", None)
