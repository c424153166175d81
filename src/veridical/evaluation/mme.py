"""MME (Fu et al. 2023): two yes/no questions an image, in 14 subtasks of 200 points each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from veridical import stats
from veridical.errors import VeridicalError
from veridical.evaluation import yes_no
from veridical.evaluation.benchmark import (
    Benchmark,
    Item,
    NoQuestionsError,
    Options,
    Response,
    image_key,
    read_answer_rows,
    unanswered,
)
from veridical.evaluation.downloads import Sources
from veridical.evaluation.scores import Metric, Scores, Tally
from veridical.files.tables import Row, open_text

HALLUCINATION = ("existence", "count", "position", "color")
PERCEPTION = (*HALLUCINATION, "posters", "celebrity", "scene", "landmark", "artwork", "ocr")
COGNITION = ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning")
SUBTASKS = PERCEPTION + COGNITION
MAX_TOKENS = 16


def official_reading(answer: str) -> bool | None:
    """Looks at four characters only, so "Not sure" is no and "There is no dog" is neither."""
    start = answer.lower()[:4]
    return True if "yes" in start else False if "no" in start else None


class Mme(Benchmark):
    name = "mme"
    sources = Sources(
        by_hand="MME is released for academic use only, so Veridical does not fetch it. "
        "Get MME_Benchmark_release_version "
        "as described at https://github.com/BradyFU/Awesome-Multimodal-Large-Language-Models/tree/Evaluation, "
        "unpack it, and give that folder to --data and --images."
    )

    @cached_property
    def questions(self) -> dict[str, tuple[Item, bool]]:
        """By id, which is `SUBTASK/IMAGE/1` or `/2`."""
        found = {}
        for path in self.options.find("*.txt"):
            for place, row in _read_layout(path):
                item = Item(row["id"], row["image"], row["question"], True, MAX_TOKENS)
                found[item.id] = item, yes_no.truth_of(row["label"], place)
        if not found:
            raise NoQuestionsError("no MME questions were found; give --data its release, or files like existence.txt")
        return found

    def items(self) -> list[Item]:
        return [item for item, _ in self.questions.values()]

    def rows(self, path: Path) -> Iterable[tuple[str, Row]]:
        if not path.is_dir() and path.suffix.lower() != ".txt":
            return read_answer_rows(path)
        return (located for file in Options([path]).find("*.txt") for located in _read_layout(file))

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        answered = ((response, self.questions[response.item.id][1]) for response in responses)
        found = yes_no.verdicts(answered, official_reading, self.options.lenient)
        rights = defaultdict(list)
        for verdict in found:
            rights[verdict.response.item.image].append(verdict.right)
        for image, right in rights.items():
            # Accuracy plus the share of images with both right. An unanswered half of a pair is wrong.
            tally.add(image, _subtask(image), pairs=1, points=50 * sum(right) + 100 * (sum(right) == 2))
        subtasks = {name: tally.ratio("points", "pairs", name) for name in SUBTASKS if tally.total(name + "pairs")}
        groups = {"hallucination": HALLUCINATION, "perception": PERCEPTION, "cognition": COGNITION}
        totals = {
            name: _sum([subtasks[member] for member in members])
            for name, members in groups.items()
            if set(members) <= subtasks.keys()
        }
        metrics = [
            Metric(name, name.replace("_", " "), statistic, "higher", percent=False, digits=2)
            for name, statistic in (totals | subtasks).items()
        ]
        metrics += [m for m in yes_no.metrics(found, tally) if m.name in ("accuracy", "yes_ratio", "auroc")]
        scores = Scores(self.name, tally.images, metrics, unanswered(responses, len(self.questions)))
        if halves := sum(len(right) != 2 for right in rights.values()):
            scores.unofficial.append(f"Unofficial: images with one answer of two, the other counted wrong: {halves}.")
        yes_no.note_reading(scores, found, official_reading, self.options.lenient)
        return scores


def _read_layout(path: Path) -> Iterator[tuple[str, Row]]:
    """`SUBTASK.txt` has image, question, truth and perhaps an answer; the release's `IMAGE.txt` has the middle two."""
    whole = path.stem.lower() in SUBTASKS
    names = [path.stem] if whole else [parent.name for parent in path.resolve().parents[:2]]
    subtask = next((name.lower() for name in names if name.lower() in SUBTASKS), None)
    if subtask is None:
        return
    asked: Counter[str] = Counter()
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            cells = [*([] if whole else [f"{path.stem}.jpg"]), *line.rstrip("\r\n").split("\t", 3)]
            if len(cells) < 3:
                raise VeridicalError(f"{place}: too few tab-separated cells; keep each answer on its question's line")
            image = f"{subtask}/{image_key(cells[0])}"
            asked[image] += 1
            if asked[image] > 2:
                raise VeridicalError(f"{place}: a third question about {cells[0]}; keep two for each image")
            row = dict(zip(("question", "label", "text"), cells[1:], strict=False))
            yield place, {"id": f"{image}/{asked[image]}", "image": f"{subtask}/{cells[0].strip()}", **row}


def _subtask(image: str) -> str:
    return image.split("/")[0]


def _sum(parts: Sequence[stats.Statistic]) -> stats.Statistic:
    return lambda weights: sum((part(weights) for part in parts[1:]), parts[0](weights))


BENCHMARK = Mme
