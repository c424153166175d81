"""A question with its four fields, as DRBench's annotation files hold it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, model_validator

PERCEPTION, SPATIAL, FALSE_PREMISE = "Perception", "Spatial Reasoning", "False Premise Rejection"
CATEGORIES = (PERCEPTION, SPATIAL, "Affordance Reasoning", "Anomaly Detection", FALSE_PREMISE)
STEPS = ("Perception", "Relation", "Logic", "Conclusion")
LETTERS = "ABCD"
FRAME = "image"  # stands in a graph where a thing's place is given against no other thing

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Triple = tuple[str, str, str]

_ARROW = re.compile(r"(.+?)\s*--\s*(.+?)\s*-->\s*(.+)")
_STEP = re.compile(r"(?:\d\.\s*)?\[\w+\]:?\s*")


def _lettered(options: list[Any]) -> list[str]:
    """A letter is taken for a label only where every option has its own, so "T. rex" stays whole."""
    texts = {chr(65 + number): str(option).strip() for number, option in enumerate(options)}
    labelled = all(re.match(rf"{re.escape(letter)}[.)]\s", text) for letter, text in texts.items())
    return [f"{letter}. {text[2:].strip() if labelled else text}" for letter, text in texts.items()]


def _category(name: Any) -> Any:
    """Ours, however it is typed; any other stays as it is."""
    words = re.findall("[a-z]+", str(name).lower())
    return next((ours for ours in CATEGORIES if words and ours.lower().split()[: len(words)] == words), name)


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Text = "Q1"
    type: Literal["single_choice", "multi_select", "open_ended"] = "open_ended"
    category: Annotated[Text, BeforeValidator(_category)] = PERCEPTION
    question: Text
    options: list[Text] | None = None
    answer: Text

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, raw: Any) -> Any:
        """The paper's own samples have answers such as "A, B", and two or three options."""
        if not isinstance(raw, dict) or not isinstance(raw.get("options"), list) or not raw["options"]:
            return raw | {"options": raw.get("options") or None} if isinstance(raw, dict) else raw
        options, answer = _lettered(raw["options"]), str(raw.get("answer", "")).strip()
        letters = sorted(set(re.split(r"[\s,;]+", answer.upper().rstrip("."))))
        if not set(letters) <= {option[0] for option in options}:
            letters = [one[0] for one in options if answer.lower() in (one.lower(), one[3:].lower())] or letters
        if not set(letters) <= {option[0] for option in options}:
            raise ValueError(f"the answer {answer!r} names none of the options")
        kind = "multi_select" if len(letters) > 1 or raw.get("type") == "multi_select" else "single_choice"
        return raw | {"options": options, "answer": ",".join(letters), "type": kind}

    @property
    def text(self) -> str:
        """As it is put to a model."""
        if not self.options:
            return self.question
        wanted = "one letter" if self.type == "single_choice" else "every letter that applies, with commas"
        return "\n".join([self.question, *self.options, f"Answer with {wanted}."])


def _arrow(relation: Any) -> Any:
    parts = relation if isinstance(relation, list | tuple) else (m := _ARROW.fullmatch(str(relation))) and m.groups()
    if not parts or len(parts) != 3:
        raise ValueError(f"{relation!r} is not written as 'subject --predicate--> object'")
    return "{} --{}--> {}".format(*(" ".join(str(part).split()) for part in parts))


class Annotation(BaseModel, frozen=True):
    key_objects: list[Text]
    scene_graph: list[Annotated[str, BeforeValidator(_arrow)]]
    reasoning_chain: list[Text]

    @model_validator(mode="after")
    def _has_four_steps(self) -> Self:
        if len(self.reasoning_chain) != len(STEPS) or not all(self.steps):
            raise ValueError(f"the reasoning needs {len(STEPS)} steps with text: {', '.join(STEPS)}")
        return self

    @classmethod
    def of(cls, entities: list[str], graph: list[Any], steps: list[str]) -> Self:
        chain = [f"[{name}]: {_STEP.sub('', step, count=1)}" for name, step in zip(STEPS, steps, strict=True)]
        return cls(key_objects=entities, scene_graph=graph, reasoning_chain=chain)

    @property
    def triples(self) -> list[Triple]:
        return [(m[1], m[2], m[3]) for m in map(_ARROW.fullmatch, self.scene_graph) if m]

    @property
    def steps(self) -> list[str]:
        """Without their labels."""
        return [step[m.end() :] if (m := _STEP.match(step)) else step for step in self.reasoning_chain]

    def faults(self, fewest: int = 1) -> Iterator[str]:
        """What breaks the authors' rules for writing. Reading is lenient, since their own samples break them."""
        if min(len(self.key_objects), len(self.scene_graph)) < fewest:
            yield f"There must be at least {fewest} objects and {fewest} relations."
        if len(set(self.key_objects)) < len(self.key_objects) or len(set(self.triples)) < len(self.triples):
            yield "An object or a relation is listed twice."
        for subject, predicate, other in self.triples:
            if not {subject, other} <= set(self.key_objects):
                yield f"Both ends of '{subject} {predicate} {other}' must be key objects, spelt the same."
            if not re.fullmatch(r"[a-z][a-z0-9_]*", predicate):
                yield f"The predicate '{predicate}' must be lower-case, with underscores."
        if not all(step.startswith(f"[{name}]: ") for name, step in zip(STEPS, self.reasoning_chain, strict=True)):
            yield f"The steps must start, in order, with {', '.join(f'[{name}]: ' for name in STEPS)}"


@dataclass(frozen=True)
class Source:
    """A photo. No group spans two splits."""

    image_id: str
    image: Path
    domain: str
    group_id: str


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    image_id: str
    domain: str = "photos"
    group_id: str = ""
    split: Split = "train"
    image: Path
    source: str = "generated"
    qa: Question
    annotation: Annotation
    premises: dict[str, bool] = {}  # ours: each thing that the question names, and whether it is there
