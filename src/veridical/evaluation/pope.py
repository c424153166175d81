"""POPE (Li et al. 2023): is there such an object in the photo? The absent ones are random, popular or adversarial."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.evaluation import yes_no
from veridical.evaluation.benchmark import (
    Benchmark,
    Item,
    NoQuestionsError,
    Response,
    has_columns,
    match_rows,
    plain_id,
    unanswered,
)
from veridical.evaluation.coco import PHOTOS_2014, Coco, read_coco
from veridical.evaluation.downloads import Download, Sources
from veridical.evaluation.scores import Scores, Tally
from veridical.files.tables import Row, read_located_rows

SPLITS = ("random", "popular", "adversarial")
OBJECTS_PER_IMAGE = 3
MAX_TOKENS = 16

_COLUMNS = ("image", "question", "label")
_ALIASES = {"prompt": "question", "text": "question", "gold": "label", "gt_answer": "label", "question_id": "id"}
_CHECKSUMS = (
    "ac25245170b975a5bdf9080b23fd431dfe6be458bc038259c1f4f09a6bef7994",
    "72c1a8ad45d0c13514f5f22598261df41d3b533854d29682e924db50ed8aa753",
    "420b3407db1fa9f1187a805dca41cb7b97fd91504e6c2179706188c107fb8ef8",
)


@dataclass(frozen=True)
class Question:
    item: Item
    split: str
    truth: bool


def official_reading(answer: str) -> bool:
    """Yes, unless the first sentence holds one of three exact words. So "", "NO" and "isn't" are all yes."""
    return not {"No", "no", "not"} & set(answer.split(".")[0].replace(",", "").split(" "))


def build_questions(coco: Coco, split: str, seed: int = 0) -> Iterator[Row]:
    """Rows in the official layout: up to three present objects an image, and as many absent ones."""
    frequency = Counter(name for image in coco.images.values() for name in image.categories)
    together: dict[str, Counter[str]] = defaultdict(Counter)
    for image in coco.images.values():
        for name in image.categories:
            together[name].update(image.categories)
    number = 0
    for image in coco.images.values():
        draw = random.Random(f"{seed}/{image.id}")
        present = draw.sample(sorted(image.categories), len(image.categories))
        absent = sorted(set(coco.categories) - set(present))
        draw.shuffle(absent)
        if split != "random":
            weight = frequency if split == "popular" else sum((together[name] for name in present), Counter())
            absent.sort(key=lambda name: (-weight[name], -frequency[name], name))
        for pair in zip(present[:OBJECTS_PER_IMAGE], absent, strict=False):
            for name, label in zip(pair, ("yes", "no"), strict=True):
                number += 1
                asked = f"Is there {'an' if name[:1].lower() in 'aeiou' else 'a'} {name} in the image?"
                yield {"question_id": number, "image": image.file_name, "text": asked, "label": label}


class Pope(Benchmark):
    name = "pope"
    sources = Sources(
        files=tuple(
            Download(f"https://raw.githubusercontent.com/RUCAIBox/POPE/main/output/coco/coco_pope_{split}.json", sha)
            for split, sha in zip(SPLITS, _CHECKSUMS, strict=True)
        ),
        photos=(PHOTOS_2014,),
    )

    @cached_property
    def questions(self) -> dict[str, Question]:
        """By id, which is `SPLIT/NUMBER` because the splits reuse their numbers."""
        found: dict[str, Question] = {}
        for split, rows in self._tables():
            for position, (place, row) in enumerate(rows, 1):
                identifier = f"{split}/{plain_id(position if row.get('id') in (None, '') else row['id'])}"
                item = Item(identifier, str(row["image"]), _mend(row["question"]), True, MAX_TOKENS)
                question = Question(item, split, yes_no.truth_of(row["label"], place))
                if found.setdefault(identifier, question) != question:
                    raise VeridicalError(f"{place}: another {identifier} came before; give --data one set of questions")
        splits = list(dict.fromkeys(question.split for question in found.values()))
        if self.options.split not in (None, *splits):
            raise VeridicalError(f"there is no split {self.options.split!r}; choose from {', '.join(splits)}")
        return {id: question for id, question in found.items() if self.options.split in (None, question.split)}

    def items(self) -> list[Item]:
        return sorted((question.item for question in self.questions.values()), key=lambda item: item.image)

    def match(self, path: Path, rows: Sequence[tuple[str, Row]]) -> Iterable[Item]:
        rows = [(place, {**row, "question": _mend(row.get("question") or "")}) for place, row in rows]
        if all("/" in str(row.get("id")) for _, row in rows):
            return match_rows(rows, self.by_id)
        splits: dict[str, dict[str, Item]] = defaultdict(dict)
        for identifier, question in self.questions.items():
            splits[question.split][identifier.split("/")[1]] = question.item
        named = _split_in(path)
        fitting, errors = [], []
        for split in [named] if named in splits else splits:
            try:
                fitting.append(list(match_rows(rows, splits[split])))
            except VeridicalError as error:
                errors.append(error)
        if len(fitting) > 1:
            raise VeridicalError(f"{path} fits several splits; name one with --split ({', '.join(splits)})")
        if not fitting:
            raise errors[0]
        return fitting[0]

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        answered = ((response, self.questions[response.item.id].truth) for response in responses)
        found = yes_no.verdicts(answered, official_reading, self.options.lenient)
        splits = defaultdict(list)
        for verdict in found:
            splits[self.questions[verdict.response.item.id].split].append(verdict)
        scores = Scores(self.name, tally.images, yes_no.metrics(found, tally))
        for split in sorted(splits) if len(splits) > 1 else []:
            scores.metrics += yes_no.metrics(splits[split], tally, split)
        yes_no.note_reading(scores, found, official_reading, self.options.lenient)
        scores.notes += unanswered(responses, sum(question.split in splits for question in self.questions.values()))
        if not self._files():
            scores.unofficial.append("Unofficial: the questions were built from the annotations in --data.")
        return scores

    def _files(self) -> list[Path]:
        paths = self.options.find("*pope*.json", "*pope*.jsonl", "*pope*.csv", "*pope*.tsv")
        return [path for path in paths if has_columns(path, _COLUMNS, _ALIASES)]

    def _tables(self) -> Iterator[tuple[str, Iterable[tuple[str, Row]]]]:
        if files := self._files():
            yield from ((_split_in(p) or p.stem, read_located_rows(p, _COLUMNS, aliases=_ALIASES)) for p in files)
            return
        try:
            coco = read_coco(self.options.data)
        except NoQuestionsError:
            raise NoQuestionsError(
                "no POPE questions were found; give --data the files of `data get pope`, or COCO-format boxes"
            ) from None
        for split in SPLITS:
            rows = build_questions(coco, split, self.options.seed)
            yield split, ((split, {**row, "id": row["question_id"], "question": row["text"]}) for row in rows)


def _split_in(path: Path) -> str | None:
    named = re.search("|".join(SPLITS), path.name.lower())
    return named[0] if named else None


def _mend(question: object) -> str:
    return str(question).replace(" imange", " image")  # a typo in widely copied question files


BENCHMARK = Pope
