"""What a model learns to write: the paper's JSON, and the simpler forms that it is compared with."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from veridical.files.adapters import ReplyForm
from veridical.scaffold.records import STEPS, Record

Style = Literal["scaffold", "answer", "flat", "tagged"]

FIELDS = ("detected_entities", "spatial_graph", "reasoning_steps", "answer")
JSON_PROMPT = "Ground your answer in the image.\nQuestion: {question}\nOutput JSON:"
_REPLAYED_STEP = 110  # characters of a conclusion in the base model's own words
_CHECKED = {True: "? Yes", False: "? No"}
# One token in a hundred holds the decision, and to invent a thing is worse than to miss one.
_STRESS = {"Yes": 3.0, "No": 7.0}
_TAGS = ("SUMMARY", "CAPTION", "REASONING")


@dataclass(frozen=True)
class Target:
    text: str
    cuts: tuple[int, ...] = ()  # the characters at which the second, third and fourth fields begin
    stresses: tuple[tuple[int, float], ...] = ()  # characters whose token weighs more than 1 in the loss


def target_of(record: Record, style: Style = "scaffold") -> Target:
    annotation, answer = record.annotation, record.qa.answer
    steps = [" ".join(step.replace("<", "(").split()) for step in annotation.steps]
    if style == "answer":
        return Target(_compact({"answer": answer}))
    if style == "flat":
        return Target(f"Reasoning: {' '.join(steps)}\nAnswer: {answer}")
    if style == "tagged":
        parts = zip(_TAGS, ("I will look, then answer.", " ".join(steps[:2]), " ".join(steps[2:])), strict=True)
        return Target("".join(f"<{tag}>{text}</{tag}>" for tag, text in [*parts, ("CONCLUSION", answer)]))
    chain = [f"{n}. [{name}]: {step}" for n, (name, step) in enumerate(zip(STEPS, annotation.steps, strict=True), 1)]
    # A small model decides far better after it has written the name than in choosing whether to write it.
    checks = [name + _CHECKED[there] for name, there in record.premises.items()]
    entities = [*checks, *(name for name in annotation.key_objects if name not in record.premises)]
    thought = dict(zip(FIELDS, (entities, annotation.triples, chain), strict=False))
    text = _compact({"thought_process": thought, "answer": answer})
    # A quote inside a value is escaped, so a value cannot hold one of these markers.
    cuts = tuple(text.index(f',"{field}":') + 1 for field in FIELDS[1:])
    found = re.finditer(r'\? (Yes|No)"', text[: cuts[0]]) if checks else ()
    return Target(text, cuts, tuple((check.start(1), _STRESS[check[1]]) for check in found))


def seen_among(entities: Sequence[str]) -> list[str]:
    return [name.removesuffix(_CHECKED[True]) for name in entities if not name.endswith(_CHECKED[False])]


def form_of(records: Sequence[Record], style: Style, detail: str) -> ReplyForm:
    """Its limits are half as much again as the data's, so that a model that runs in circles still gets to answer."""
    notes = [record.annotation for record in records]
    step = _room(_REPLAYED_STEP, *(len(step) for note in notes for step in note.steps))
    if style == "flat":
        opening = rf"Reasoning: (?P<reasoning>[^\n]{{1,{4 * step}}})\nAnswer:"
        return ReplyForm(prompt="Reason step by step, then answer.\n{question}", detail=detail, opening=opening)
    if style == "tagged":
        opening = "".join(f"<{tag}>(?P<{tag.lower()}>[^<]{{1,{2 * step + 30}}})</{tag}>" for tag in _TAGS)
        prompt = "Answer in tagged stages.\n{question}"
        return ReplyForm(prompt=prompt, detail=detail, opening=opening + "<CONCLUSION>", closing="</CONCLUSION>")
    words = [word for note in notes for words in (note.key_objects, *note.triples) for word in words]
    name = {"type": "string", "minLength": 1, "maxLength": _room(24, *map(len, words)) + len(_CHECKED[True])}
    triple = {"type": "array", "items": name, "minItems": 3, "maxItems": 3}
    labelled = [
        {"type": "string", "pattern": rf"^{n}\. \[{label}\]: [^\n]{{1,{step}}}$"} for n, label in enumerate(STEPS, 1)
    ]
    thought = _object(
        detected_entities={"type": "array", "items": name, "maxItems": _room(*(len(n.key_objects) + 1 for n in notes))},
        spatial_graph={"type": "array", "items": triple, "maxItems": _room(*(len(n.scene_graph) for n in notes))},
        reasoning_steps={"type": "array", "prefixItems": labelled, "items": False, "minItems": len(STEPS)},
    )
    fields = {"thought_process": thought} if style == "scaffold" else {}
    return ReplyForm(prompt=JSON_PROMPT, detail=detail, json_schema=_object(**fields, answer={"type": "string"}))


def _room(*sizes: int) -> int:
    return max(sizes) * 3 // 2 + 1


def _object(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
