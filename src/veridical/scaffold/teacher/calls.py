"""Asks a model for JSON. A call that fails raises, so that it can never pass for a verdict."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from PIL.Image import Image
from pydantic import BaseModel, Field, StrictBool

from veridical.chat import Chat, Question

M = TypeVar("M", bound=BaseModel)


class CallError(Exception):
    pass


class Anything(BaseModel, extra="allow"):
    pass


class Written(BaseModel):
    questions: list[Any] = Field(min_length=1)


class Guess(BaseModel):
    answer: Any


class Likeness(BaseModel):
    similar: StrictBool


class Setting(BaseModel):
    room_type: str
    scene_summary: str


class Sense(BaseModel, coerce_numbers_to_str=True):
    id: str
    bad_question: StrictBool


class Truth(BaseModel, coerce_numbers_to_str=True):
    id: str
    delete: StrictBool
    mended: dict[str, Any] | None = None


class SenseReview(BaseModel):
    results: list[Sense]


class TruthReview(BaseModel):
    results: list[Truth]


class Consistency(BaseModel):
    passed: StrictBool = Field(alias="pass")
    feedback: str | None = None


def ask(
    chat: Chat, shape: type[M], text: str, images: Sequence[Image] = (), fits: Callable[[M], bool] = lambda _: True
) -> M:
    def parse(reply: str) -> M | None:
        try:  # models put fences and words around the object
            parsed = shape.model_validate(json.JSONDecoder().raw_decode(reply, reply.index("{"))[0])
        except ValueError:
            return None
        return parsed if fits(parsed) else None

    reply = chat.ask(Question(text, images), lambda reply: parse(reply) is not None)
    if reply.text is None or (parsed := parse(reply.text)) is None:
        raise CallError(f"{chat.model}: {reply.error}")
    return parsed


def is_similar(judge: Chat, prompt: str) -> bool:
    return ask(judge, Likeness, prompt).similar
