"""CHAIR (Rohrbach et al. 2018): objects that a caption names and the photo's annotations lack."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.evaluation import text
from veridical.evaluation.benchmark import Benchmark, Item, Options, Response
from veridical.evaluation.coco import ANNOTATIONS_2014, PHOTOS_2014, Coco, read_coco
from veridical.evaluation.downloads import Download, Sources
from veridical.evaluation.scores import Mention, Metric, Scores, Tally
from veridical.files.tables import Row, open_text

_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "animal", "cub")
# Pairs in which one word, or neither, names the object: a baby elephant is no person, and a train track no train.
_REREAD = {
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in _ANIMALS},
    **{f"passenger {vehicle}": vehicle for vehicle in ("jet", "train")},
    "toilet seat": "toilet",
    "train track": "",
    "home plate": "",
}
_NEGATION = re.compile(r"\b(no|without|not an?|not any|nor) (\w+ )?$", re.IGNORECASE)


@dataclass(frozen=True)
class CaptionScore:
    mentions: list[Mention]
    truth: frozenset[str]

    @property
    def false(self) -> list[Mention]:
        return [mention for mention in self.mentions if not mention.true]

    @property
    def covered(self) -> set[str]:
        return {mention.name for mention in self.mentions if mention.true}


class Vocabulary:
    """Finds the classes that a text names. `classes` maps each word or pair of words to its class."""

    def __init__(self, classes: Mapping[str, str], *, official: bool = False) -> None:
        self.classes = dict(classes)
        phrases = [*(phrase.strip() for phrase in classes), *_REREAD]
        self._singular = text.singulars(word for phrase in phrases for word in phrase.split())
        self._phrases = {phrase: _REREAD.get(phrase, phrase) for phrase in phrases if " " in phrase}
        self._first_words = {phrase.partition(" ")[0] for phrase in phrases}
        self._longest = 2 if official else max(len(phrase.split()) for phrase in phrases)

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        """A class and its synonyms on each line.

        A second space after a comma stays part of the word, which then never matches. So it is in published figures.
        """
        with open_text(path) as file:
            rows = [re.split(", ?", line.replace("\N{NO-BREAK SPACE}", " ").strip()) for line in file if line.strip()]
        if not any(len(row) > 1 for row in rows):
            raise VeridicalError(f"{path} is not a list of synonyms; write 'class, synonym, synonym' on each line")
        return cls({word: row[0] for row in rows for word in row if word}, official=True)

    def find(self, caption: str) -> list[tuple[str, int, int]]:
        """The class, start and end of each mention, repeats included."""
        units = list(self._units(caption))
        toilet = any(word == "toilet" for word, _, _ in units)  # a seat is then the toilet's, not a chair
        return [
            (self.classes[word], start, end)
            for word, start, end in units
            if word in self.classes and not (toilet and word == "seat")
        ]

    def compare(self, caption: str, truth: Iterable[str]) -> CaptionScore:
        present = frozenset(truth)
        return CaptionScore([Mention(n, start, end, n in present) for n, start, end in self.find(caption)], present)

    def _units(self, caption: str) -> Iterator[tuple[str, int, int]]:
        """The words and phrases that may name a class."""
        tokens = list(text.TOKEN.finditer(caption))
        spelt = [token[0].lower() for token in tokens]
        words = list(map(self._singular.get, spelt, spelt))
        end = 0
        for at, word in enumerate(words):
            if word in self._first_words and at >= end:
                unit, end = word, at + 1
                for stop in range(at + 2, min(at + self._longest, len(words)) + 1):
                    if (phrase := " ".join(words[at:stop])) in self._phrases:
                        unit, end = self._phrases[phrase], stop
                yield unit, tokens[at].start(), tokens[end - 1].end()


class Chair(Benchmark):
    name = "chair"
    sources = Sources(
        files=(
            Download(
                "https://raw.githubusercontent.com/LisaAnne/Hallucination/master/data/synonyms.txt",
                "b685537b36fe21b791c87151b96a991ceb582edff19f3da204dcc7a7905502f2",
            ),
            ANNOTATIONS_2014,
        ),
        photos=(PHOTOS_2014,),
    )
    tradeoff = ("recall", "chair_s")

    @classmethod
    def load(cls, *data: str | Path) -> "Chair":
        return cls(Options(data))

    @cached_property
    def coco(self) -> Coco:
        return read_coco(self.options.data)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self._synonyms:
            return Vocabulary.read(self._synonyms[0])
        return Vocabulary({_as_words(name): name for name in self.coco.categories})

    def lacking(self) -> list[str]:
        return [] if self._synonyms else ["Unofficial: only class names count, since --data holds no synonyms.txt."]

    def truth(self, image: str | int | Path) -> frozenset[str]:
        """The classes of an image's boxes, and those that its reference captions name."""
        found = self.coco.find(image)
        classes = self.vocabulary.classes
        boxed = {classes.get(name) or classes.get(_as_words(name), name) for name in found.categories}
        return frozenset(boxed | {name for caption in found.captions for name, _, _ in self.vocabulary.find(caption)})

    def check(self, image: str | int | Path, caption: str) -> CaptionScore:
        return self.vocabulary.compare(caption, self.truth(image))

    def items(self) -> list[Item]:
        return [Item(image.id, image.file_name) for image in self.coco.images.values()]

    def match(self, path: Path, rows: Sequence[tuple[str, Row]]) -> Iterator[Item]:
        items = self.by_id
        for place, row in rows:
            image = next((row[key] for key in ("image_id", "image", "id") if row.get(key) not in (None, "")), None)
            if image is None:
                raise VeridicalError(f"{place}: no image is named; add an 'image_id' or 'image' field")
            try:
                yield items[self.coco.find(image).id]
            except VeridicalError as error:
                raise VeridicalError(f"{place}: {error}") from None

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        results = {response.item.id: self.check(response.item.id, response.text) for response in responses}
        for response in responses:
            result = results[response.item.id]
            tally.add(
                response.item.image,
                captions=1,
                flawed=bool(result.false),
                mentions=len(result.mentions),
                false=len(result.false),
                covered=len(result.covered),
                present=len(result.truth),
                negated=sum(bool(_NEGATION.search(response.text[: m.start][-40:])) for m in result.false),
                uncaptioned=not self.coco.images[response.item.id].captions,
            )
        metrics = [
            Metric("chair_s", "CHAIR_S", tally.ratio("flawed", "captions"), "lower"),
            Metric("chair_i", "CHAIR_I", tally.ratio("false", "mentions"), "lower"),
            Metric("recall", "recall", tally.ratio("covered", "present"), "higher"),
        ]
        scores = Scores(self.name, tally.images, metrics, mentions={id: r.mentions for id, r in results.items()})
        scores.unofficial += self.lacking()
        if count := tally.total("uncaptioned"):
            scores.unofficial.append(f"Unofficial: images with no reference captions in --data: {count}.")
        if count := tally.total("negated"):
            scores.notes.append(f'Denials, such as "no people", that the official rule counts as false: {count}.')
        return scores

    @cached_property
    def _synonyms(self) -> list[Path]:
        return self.options.find("*synonym*.txt")


def _as_words(category: str) -> str:
    """Labelling tools write "Hot_Dog" for what a caption calls a hot dog."""
    return text.squeeze(category.replace("_", " "))


BENCHMARK = Chair
