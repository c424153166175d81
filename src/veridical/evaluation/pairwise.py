"""The pairwise judge of the DLC paper: a model sees the photo and rates two captions for correctness and detail.

The data is the rival's captions. Each pair is judged in both orders, since judges favour a position.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from veridical.chat import Question
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Benchmark, Item, Response, find_images, image_key, read_answer_rows
from veridical.evaluation.judging import ask_judge
from veridical.evaluation.scores import Metric, Scores, Tally
from veridical.files.photos import open_photo
from veridical.files.tables import Row

CRITERIA = ("correctness", "detail")
PHOTO_SIDE = 1024

_PROMPT = """Two captions describe this photo. Give each a mark from 1 to 10 on two criteria.

Correctness: take marks off for things that are not there, and for wrong counts, positions or colours.
Detail: how much the caption tells that is true of the photo. Invented details earn nothing.

<first>
{}
</first>
<second>
{}
</second>

Explain briefly. Then end with these two lines, each with the first caption's mark and then the second's:
Correctness: X Y
Detail: X Y"""
_MARK = r"(\d+(?:\.\d+)?)(?:\s*/\s*10)?"


def parse_marks(reply: str) -> dict[str, tuple[float, float]] | None:
    """Both captions' marks on every criterion, or None. "7.5" and "8/10" are one mark each."""
    marks = {}
    for criterion in CRITERIA:
        found = re.findall(rf"^\W*{criterion}\W*?:[* ]*{_MARK}[ ,;]+{_MARK}[*. \r]*$", reply.lower(), re.MULTILINE)
        if not found or not all(1 <= float(mark) <= 10 for mark in found[-1]):
            return None
        marks[criterion] = float(found[-1][0]), float(found[-1][1])
    return marks


class Pairwise(Benchmark):
    name = "pairwise"

    @cached_property
    def rivals(self) -> dict[str, tuple[Item, str]]:
        files = self.options.find("*.json", "*.jsonl", "*.csv", "*.tsv")
        if len(files) != 1:
            raise VeridicalError("the pairwise judge needs a rival; give --data one file of captions to compare with")
        found = {}
        for place, row in read_answer_rows(files[0]):
            if not row.get("error"):
                if (key := _key(place, row)) in found:
                    raise VeridicalError(f"{place}: a second caption of {key}; keep one")
                found[key] = Item(key, Path(str(row["image"])).name), str(row["text"])
        return found

    def items(self) -> list[Item]:
        return [item for item, _ in self.rivals.values()]

    def match(self, path: Path, rows: Sequence[tuple[str, Row]]) -> Iterator[Item]:
        for place, row in rows:
            if (key := _key(place, row)) not in self.rivals:
                raise VeridicalError(f"{place}: the rival has no caption of {key}; caption the same photos with both")
            yield self.by_id[key]

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        judge = self.judge()
        if self.options.images is None:
            raise VeridicalError("the pairwise judge looks at the photos; give their folder with --images")
        photos = find_images((response.item for response in responses), self.options.images)
        if missing := [image for image in tally.images if image not in photos]:
            raise VeridicalError(f"{self.options.images} has no photo {missing[0]}; check --images")
        marks, notes = ask_judge(judge, self._questions(responses, photos), 2 * len(responses), parse_marks)
        for response, forward, backward in zip(responses, marks[::2], marks[1::2], strict=True):
            if forward and backward:  # one order alone would bring the judge's bias back
                for name in CRITERIA:
                    ours, theirs = (
                        (forward[name][0] + backward[name][1]) / 2,
                        (forward[name][1] + backward[name][0]) / 2,
                    )
                    tally.add(response.item.image, name, judged=1, ours=ours, theirs=theirs, lead=ours - theirs)
        metrics = []
        for name in CRITERIA:
            own, rival, lead = (tally.ratio(count, "judged", name) for count in ("ours", "theirs", "lead"))
            metrics += [
                Metric(name, name, own, "higher", percent=False, digits=2),
                Metric(f"rival_{name}", f"rival's {name}", rival, percent=False, digits=2),
                Metric(f"{name}_lead", f"lead in {name}", lead, "higher", percent=False, digits=2),
            ]
        unofficial = ["Unofficial: the judge's prompt is ours, and each pair is judged in both orders."]
        return Scores(self.name, tally.images, metrics, notes, unofficial)

    def _questions(self, responses: Sequence[Response], photos: dict[str, Path]) -> Iterator[Question]:
        for response in responses:
            image = open_photo(photos[response.item.image], longest=PHOTO_SIDE).image
            image.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
            pair = response.text, self.rivals[response.item.id][1]
            yield Question(_PROMPT.format(*pair), [image])
            yield Question(_PROMPT.format(*reversed(pair)), [image])


def _key(place: str, row: Row) -> str:
    if row.get("image") in (None, ""):
        raise VeridicalError(f"{place}: no image is named; add an 'image_id' or 'image' field")
    return image_key(row["image"])


BENCHMARK = Pairwise
