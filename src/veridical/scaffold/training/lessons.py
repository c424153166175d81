"""Questions and conversations as the lessons of a step."""

import random
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from veridical.errors import PromptTooLongError
from veridical.files.adapters import ReplyForm
from veridical.models.prompt import Turn
from veridical.scaffold.records import Record
from veridical.scaffold.targets import Style, Target, target_of
from veridical.scaffold.training.examples import MAX_TOKENS, Example, Lesson, example_of
from veridical.scaffold.training.features import FeatureStore
from veridical.scaffold.training.replay import Conversation

LESSONS_IN_A_BUNDLE = 4

Bundle = list[Example]  # of lessons about one photo where there are several, so that they share its tokens


def lessons_of(
    store: FeatureStore, items: Sequence[Record | Conversation], form: ReplyForm, style: Style
) -> Iterator[Lesson]:
    """One for each item. It is empty if the item is too long for the model."""
    model = store.vlm.model
    for path, same in groupby(sorted(items, key=lambda item: str(_photo(item))), key=_photo):
        photos = [store.vlm.open(path)] if path else []
        for item in same:
            if isinstance(item, Record):
                texts, targets, ended = [form.asking(item.qa.text), ""], [target_of(item, style)], True
            else:
                texts, targets, ended = list(item.texts), [*map(Target, item.texts[1::2])], item.ended
            turns = [
                Turn("assistant" if n % 2 else "user", [*([] if n else photos), text]) for n, text in enumerate(texts)
            ]
            try:
                prompts = [store.prompt(turns[:end]) for end in range(1, len(turns), 2)]
            except PromptTooLongError:
                yield []
                continue
            lesson = [example_of(model, path, *pair, ended=ended) for pair in zip(prompts, targets, strict=True)]
            yield lesson if len(lesson[-1].tokens) <= min(MAX_TOKENS, model.decoder.context_limit) else []


def bundled(lessons: Sequence[Lesson], rng: random.Random) -> list[Bundle]:
    by_photo: dict[Path | None, list[Lesson]] = {}
    for lesson in rng.sample(lessons, len(lessons)):
        by_photo.setdefault(lesson[0].photo, []).append(lesson)
    ordered = [lesson for same in by_photo.values() for lesson in same]
    starts = range(0, len(ordered), LESSONS_IN_A_BUNDLE)
    return [
        [example for lesson in ordered[start : start + LESSONS_IN_A_BUNDLE] for example in lesson] for start in starts
    ]


def collate(fields: int, bundles: Sequence[Bundle]) -> dict[str, Any]:
    """Trainer counts `labels` over all processes, to average the loss."""
    examples = [example for bundle in bundles for example in bundle]
    labels = [token for example in examples for token in example.tokens[example.supervised(fields)].tolist()]
    return {"examples": examples, "fields": fields, "labels": torch.tensor([labels])}


def _photo(item: Record | Conversation) -> Path | None:
    return item.image if isinstance(item, Record) else item.photo
