"""General data for the last phase, so that a model keeps what it could do before."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

from veridical.api import make_options
from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.files.journal import Journal
from veridical.files.tables import read_located_rows
from veridical.models.prompt import Turn
from veridical.progress import Progress
from veridical.records import DEFAULT_PROMPT
from veridical.scaffold.dataset import locate
from veridical.scaffold.grading import rejects_premise
from veridical.scaffold.labels.phrasing import WORDINGS, be, worded
from veridical.scaffold.records import FALSE_PREMISE, Annotation, Record
from veridical.scaffold.training.features import FeatureStore

PAPER_SHARE = 15_000 / 11_894  # conversations for each question
_PROMPTS = (DEFAULT_PROMPT, "Write a short caption for this photo.", "What is happening in this picture?")
_TOKENS, _ANSWER_TOKENS = 96, 32
_OPEN_QUESTIONS = 2  # for each photo


@dataclass(frozen=True)
class Conversation:
    photo: Path | None
    texts: Sequence[str]  # the user's and the model's in turn
    ended: bool = True  # False where the last reply was cut off


def read_llava(path: Path, images: Path | None, count: int, seed: int) -> list[Conversation]:
    rows = list(read_located_rows(path, ("conversations",)))
    if not rows:
        raise VeridicalError(f"{path} holds no conversations; give another file, or --replay none.")
    drawn = []
    for place, row in random.Random(seed).sample(rows, min(count, len(rows))):
        try:
            speakers, texts = zip(
                *((turn["from"], turn["value"].replace("<image>", "").strip()) for turn in row["conversations"]),
                strict=True,
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            speakers = ()
        if not speakers or speakers != ("human", "gpt") * (len(speakers) // 2):
            raise VeridicalError(f"{place}: expected turns with a value, from human and gpt by turns; repair that row.")
        if not isinstance(row.get("image") or "", str):
            raise VeridicalError(f"{place}: the image is not one file's name; repair that row.")
        drawn.append(Conversation(locate(Path(row["image"]), images, path.parent) if row.get("image") else None, texts))
    return drawn


def own_answers(
    store: FeatureStore, records: Sequence[Record], journal: Journal, seed: int, watch: Progress
) -> Iterator[Conversation | Record]:
    """The base model's descriptions of the photos, and its answers to the open questions that labels cannot answer."""
    photos = dict.fromkeys(record.image for record in records)
    described = dict(zip(photos, cycle(_PROMPTS)))
    pairs = list(_open_questions(records, _OPEN_QUESTIONS * len(photos), random.Random(seed)))
    asked = dict.fromkeys(described.items(), _TOKENS)
    asked |= {(true.image, true.qa.question): _ANSWER_TOKENS for true, _ in pairs}
    pending = sorted(key for key in asked if _key(*key) not in journal)
    flows = (_answer(store, *key, asked[key]) for key in pending)
    for result in watch(store.vlm.scheduler.map(flows), "Asking the base model", len(asked), len(asked) - len(pending)):
        journal.append(result)
    answers = {result["key"]: result for result in journal.records()}
    for photo, text in described.items():
        if (result := answers[_key(photo, text)])["text"]:
            yield Conversation(photo, (text, result["text"]), result["ended"])
    for true, false in pairs:
        result, thing = answers[_key(true.image, true.qa.question)], true.annotation.key_objects[0]
        if result["ended"] and result["text"] and not rejects_premise(result["text"]):
            note = true.annotation
            steps = [*note.steps[:2], f"The {thing} {be(thing)} there.", " ".join(result["text"].split())]
            qa = true.qa.model_copy(update={"answer": result["text"]})
            yield true.model_copy(
                update={"qa": qa, "annotation": Annotation.of(note.key_objects, note.scene_graph, steps)}
            )
            yield false


def _open_questions(records: Sequence[Record], count: int, rng: random.Random) -> Iterator[tuple[Record, Record]]:
    """Each about a photo that shows its subject, and one that lacks it."""
    showing, lacking = defaultdict(list), []
    for record in records:
        if len(record.premises) == 1 and not record.qa.options:
            ((thing, there),) = record.premises.items()
            if there:
                showing[thing].append(record)
            elif record.qa.category == FALSE_PREMISE:
                lacking.append((thing, record))
    lacking = [(thing, record) for thing, record in lacking if showing[thing]]
    for (thing, false), wording in zip(rng.sample(lacking, min(count, len(lacking))), cycle(WORDINGS["open"]["train"])):
        change = {"question": worded(wording, [thing])}
        true, false = (
            r.model_copy(update={"qa": r.qa.model_copy(update=change)}) for r in (rng.choice(showing[thing]), false)
        )
        yield true, false


def _answer(store: FeatureStore, photo: Path, text: str, tokens: int) -> Flow[dict[str, Any]]:
    opened = store.vlm.open(photo)
    prompt = store.prompt([Turn("user", [opened, text])])
    prompt.album.features[prompt.image_key] = store[photo]
    answer = yield from store.vlm.request(opened, text, make_options(method="plain", max_tokens=tokens))
    return {"key": _key(photo, text), "text": answer.text, "ended": answer.finish_reason == "stop"}


def _key(photo: Path, text: str) -> str:
    return f"{photo}\n{text}"
