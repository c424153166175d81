"""What the yes/no benchmarks share: a careful reading of answers, and the usual metrics."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from veridical import stats
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Response
from veridical.evaluation.scores import Metric, Scores, Tally

Reader = Callable[[str], bool | None]  # None: neither yes nor no


@dataclass(frozen=True)
class Verdict:
    response: Response
    truth: bool
    said: bool | None

    @property
    def right(self) -> bool:
        return self.said == self.truth


def meaning(answer: str) -> bool | None:
    """Yes or no as a person would read the first sentence, or None where it says neither."""
    sentence = re.split(r'[.!?\n]|(?<=\w) "', answer.strip().lower().replace("\u2019", "'"))[0]
    words = re.findall(r"[a-z]+(?:'[a-z]+)?", sentence)
    if words[:1] in (["yes"], ["no"]):
        return words[0] == "yes"
    if re.search(r"\b(not sure|unsure|unclear|don't know|do not know|can't tell|cannot)\b", sentence):
        return None
    if any(word in ("no", "not", "none", "nope") or word.endswith("n't") for word in words):
        return False
    return True if "yes" in words or re.match(r"there( is| are|'s) ", sentence) else None


def truth_of(label: Any, place: str) -> bool:
    known = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
    if (word := str(label).strip().lower()) not in known:
        raise VeridicalError(f"{place}: the label is {label!r}; write yes or no")
    return known[word]


def verdicts(answered: Iterable[tuple[Response, bool]], official: Reader, lenient: bool) -> list[Verdict]:
    return [Verdict(response, truth, (meaning if lenient else official)(response.text)) for response, truth in answered]


def metrics(found: Sequence[Verdict], tally: Tally, group: str = "", *, positive: bool = True) -> list[Metric]:
    """Accuracy, precision, recall, F1, the share of yes and, if every answer has a margin, AUROC."""
    for verdict in found:
        called, actual = verdict.said == positive, verdict.truth == positive
        hit = called and actual
        tally.add(verdict.response.item.image, group, asked=1, right=verdict.right, yes=verdict.said is True)
        tally.add(verdict.response.item.image, group, hit=hit, called=called, actual=actual)
        tally.add(verdict.response.item.image, group, mean_size=(called + actual) / 2)
    figures = [
        ("accuracy", tally.ratio("right", "asked", group)),
        ("precision", tally.ratio("hit", "called", group)),
        ("recall", tally.ratio("hit", "actual", group)),
        ("F1", tally.ratio("hit", "mean_size", group)),
        ("yes ratio", tally.ratio("yes", "asked", group)),
        *(("AUROC", statistic) for statistic in auroc(found, tally)),
    ]
    return [
        Metric(name_of(f"{group} {label}"), f"{group} {label}".strip(), of, None if label == "yes ratio" else "higher")
        for label, of in figures
    ]


def auroc(found: Sequence[Verdict], tally: Tally) -> list[stats.Statistic]:
    margins = [verdict.response.margin for verdict in found if verdict.response.margin is not None]
    if len(margins) < len(found):
        return []
    owners = [tally.index[verdict.response.item.image] for verdict in found]
    return [stats.auroc_statistic([verdict.truth for verdict in found], margins, owners)]


def note_reading(scores: Scores, found: Sequence[Verdict], official: Reader, lenient: bool) -> None:
    if 0 < (bare := sum(verdict.response.margin is None for verdict in found)) < len(found):
        scores.notes.append(f"AUROC needs a margin for every answer, and {bare} have none.")
    misread = [text for text in (v.response.text for v in found) if official(text) != meaning(text)]
    if misread and lenient:
        scores.unofficial.append(f"Unofficial: --lenient changed the reading of {len(misread)} answers.")
    elif misread:
        scores.notes.append(
            f"Answers that the official rule misreads: {len(misread)} of {len(found)}, such as {misread[0][:60]!r}. "
            "--lenient reads them as a person would."
        )


def name_of(label: str) -> str:
    return "_".join(label.lower().split())
