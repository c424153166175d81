"""AMBER (Wang et al. 2023): descriptions against lists of present and tempting objects, and yes/no questions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.evaluation import text, yes_no
from veridical.evaluation.benchmark import Benchmark, Item, Response, plain_id, unanswered
from veridical.evaluation.downloads import Download, Sources
from veridical.evaluation.scores import Mention, Metric, Scores, Tally
from veridical.files.tables import Row, open_text, read_json, read_located_rows, read_rows

SIMILAR = 0.8
YES_NO_TOKENS = 16

_PUBLISHED = "https://raw.githubusercontent.com/junyangwang0410/AMBER/534babf6bbfcce2e735c26289dedfb21cef3c939/data/"
_CHECKSUMS = {
    "annotations.json": "db22a436c4836fbb295e60b4e80d519573077579fb7032f01b193c1bd022b797",
    "relation.json": "c4c1491e9bbc3209abc1888c12a1bf8413bdbab8a0d8be04b990a2e7680cf23e",
    "safe_words.txt": "f92cf1123f4578a2630832fac3e6ac4de36212ea55859d3bed4fd233723f4043",
    "query/query_all.json": "127680ae61f7d4a92d2f7f07a8deaec07f0689b194d2c7c0f41ead7bd2c5bcf5",
}
# The official scorer keeps what NLTK tags as a noun. These listed words are mostly something else.
_RARELY_NOUNS = {"can", "watch", "leave", "support", "sound", "sailing"}
_NEVER_NOUNS = {"hot"}
_ARTICLE = re.compile(r"\b(an?|the|his|her|their) (\w+ )?$", re.IGNORECASE)


def official_reading(answer: str) -> bool | None:
    """Exact words only: "Yes." is neither yes nor no."""
    return {"Yes": True, "No": False}.get(answer)


class Amber(Benchmark):
    name = "amber"
    sources = Sources(
        files=tuple(Download(_PUBLISHED + name, sha256) for name, sha256 in _CHECKSUMS.items()),
        by_hand="AMBER's photos are behind the download link at https://github.com/junyangwang0410/AMBER. "
        "Unpack them, and give that folder to --images. Scoring does not need them.",
    )
    tradeoff = ("cover", "hal")

    def items(self) -> list[Item]:
        items = []
        for place, query in read_located_rows(self._file("query*.json", "query_all.json"), ("id", "image", "query")):
            if (identifier := plain_id(query["id"])) not in self._annotations:
                raise VeridicalError(f"{place}: annotations.json has no id {identifier}; use files of one release")
            item = Item(identifier, query["image"], query["query"])
            if self._kind(item) != "generative":
                item = Item(item.id, item.image, item.prompt, True, YES_NO_TOKENS)
            items.append(item)
        kinds = {"generative": [False], "discriminative": [True], None: [False, True]}
        if self.options.split not in kinds:
            raise VeridicalError(f"there is no split {self.options.split!r}; choose generative or discriminative")
        return sorted((i for i in items if i.yes_no in kinds[self.options.split]), key=lambda item: item.image)

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        parts = {response.item.yes_no for response in responses}
        expected = sum(item.yes_no in parts for item in self.by_id.values())
        scores = Scores(self.name, tally.images, [], unanswered(responses, expected))
        if False in parts:
            self._measure_descriptions([r for r in responses if not r.item.yes_no], tally, scores)
        if True in parts:
            self._measure_questions([r for r in responses if r.item.yes_no], tally, scores)
        if len(parts) == 2:
            chair, f1 = scores.metric("chair").statistic, scores.metric("f1").statistic
            scores.metrics.insert(0, Metric("score", "AMBER score", lambda w: (1 - chair(w) + f1(w)) / 2, "higher"))
        return scores

    def _measure_descriptions(self, responses: Sequence[Response], tally: Tally, scores: Scores) -> None:
        with open_text(self._file("safe_words.txt")) as file:
            always_safe = set(file.read().split())
        for response in responses:
            present, tempting = (self._annotations[response.item.id][key] for key in ("truth", "hallu"))
            mentions, covered, tempted = [], set[int](), set[int]()
            for noun, start, end in self._nouns(response.text):
                true = noun in always_safe
                if not true:
                    exact, near = self._lookup(noun, present)
                    true = bool(exact or near)
                    covered.update(exact or near)
                    if not exact:
                        tempted.update(*self._lookup(noun, tempting))
                mentions.append(Mention(noun, start, end, true))
            scores.mentions[response.item.id] = mentions
            false = sum(not mention.true for mention in mentions)
            tally.add(response.item.image, texts=1, flawed=false > 0, nouns=len(mentions), false=false)
            tally.add(response.item.image, covered=len(covered), present=len(present))
            tally.add(response.item.image, tempted=len(tempted), tempting=len(tempting))
        scores.metrics += [
            Metric("chair", "CHAIR", tally.ratio("false", "nouns"), "lower"),
            Metric("cover", "Cover", tally.ratio("covered", "present"), "higher"),
            Metric("hal", "Hal", tally.ratio("flawed", "texts"), "lower"),
            Metric("cog", "Cog", tally.ratio("tempted", "tempting"), "lower"),
        ]
        vectors = "" if self._similarity else ", and near-synonyms do not count without en_core_web_lg in --data"
        scores.unofficial.append(f"Unofficial for descriptions: nouns are found without NLTK's tagger{vectors}.")

    def _measure_questions(self, responses: Sequence[Response], tally: Tally, scores: Scores) -> None:
        truths = (yes_no.truth_of(self._annotations[r.item.id]["truth"], f"AMBER's id {r.item.id}") for r in responses)
        found = yes_no.verdicts(zip(responses, truths, strict=True), official_reading, self.options.lenient)
        scores.metrics += yes_no.metrics(found, tally, positive=False)
        groups = defaultdict(list)
        for verdict in found:
            kind = self._kind(verdict.response.item).removeprefix("discriminative-")
            for group in kind.replace("hallucination", "existence").split("-"):  # "attribute-state" counts in both
                groups[group].append(verdict)
        for group in sorted(groups):
            every = yes_no.metrics(groups[group], tally, group, positive=False)
            scores.metrics += [metric for metric in every if metric.name.endswith(("accuracy", "f1"))]
        yes_no.note_reading(scores, found, official_reading, self.options.lenient)

    def _lookup(self, noun: str, objects: Sequence[str]) -> tuple[list[int], list[int]]:
        """The index of the first object that `noun` names exactly, and of the first that it resembles.

        Associated words come before the objects' own names, which decides what a shared word covers.
        """
        words = [(word, index) for index, name in enumerate(objects) for word in self._associates.get(name, [])]
        words += [(name, index) for index, name in enumerate(objects)]
        near = [index for word, index in words if self._similarity and self._similarity(noun, word) > SIMILAR]
        return [index for word, index in words if word == noun][:1], near[:1]

    def _nouns(self, answer: str) -> Iterator[tuple[str, int, int]]:
        """Case matters, as in the official scorer: "Dogs" at the start of a sentence is missed."""
        for token in text.TOKEN.finditer(answer):
            word = self._forms.get(token[0])
            if word and (token[0] not in _RARELY_NOUNS or _is_noun_here(answer, token)):
                yield word, token.start(), token.end()

    @cached_property
    def _forms(self) -> dict[str, str]:
        known = {word for name, others in self._associates.items() for word in (name, *others)} - _NEVER_NOUNS
        return text.singulars(known) | {word: word for word in known}

    @cached_property
    def _associates(self) -> dict[str, list[str]]:
        return read_json(self._file("relation.json"))

    @cached_property
    def _annotations(self) -> dict[str, Row]:
        return {plain_id(row["id"]): row for row in read_rows(self._file("annotations.json"), ("id", "type", "truth"))}

    @cached_property
    def _similarity(self) -> Callable[[str, str], float] | None:
        """From the word vectors of a spaCy model's folder in the data, if there is one."""
        folders = [path.parent for path in self.options.find("key2row") if path.name == "key2row"]
        if not folders:
            return None
        try:
            from spacy.vocab import Vocab
        except ImportError:
            raise VeridicalError(f"reading the vectors in {folders[0]} needs spaCy; pip install spacy") from None
        words = Vocab().from_disk(folders[0])
        return cache(lambda a, b: words[a].similarity(words[b]) if words.has_vector(a) and words.has_vector(b) else 0)

    def _kind(self, item: Item) -> str:
        return self._annotations[item.id]["type"]

    def _file(self, pattern: str, preferred: str | None = None) -> Path:
        found = sorted(
            (path for path in self.options.find(pattern) if path.match(pattern)), key=lambda p: p.name != preferred
        )
        if not found:
            raise VeridicalError(f"--data holds no {preferred or pattern}; fetch it with `veridical data get amber`")
        return found[0]


def _is_noun_here(answer: str, token: re.Match[str]) -> bool:
    """After an article, unless a verb follows: "a trash can", but not "a dog can be seen"."""
    verb_follows = re.match(r" (be|also|see|have)\b", answer[token.end() :])
    return bool(_ARTICLE.search(answer[: token.start()][-40:])) and not verb_follows


BENCHMARK = Amber
