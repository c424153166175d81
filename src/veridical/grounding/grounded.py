"""`grounded`: checks each claim against the photo, and repairs the answer."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from veridical.engine.method import Driver
from veridical.engine.request import write
from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.errors import VeridicalError
from veridical.grounding.graphics import is_graphic
from veridical.grounding.judge import Judge, all_unchecked
from veridical.grounding.language import asked_about, conversation_form
from veridical.grounding.limits import Limits
from veridical.grounding.premises import decline, say_whether
from veridical.grounding.repair import Repair
from veridical.grounding.rule import Rule, load_rule
from veridical.grounding.sight import look_at
from veridical.methods.settings import settings
from veridical.models.detector import DEFAULT_DETECTOR, Detector
from veridical.records import Answer

MAX_TEXT_CHARACTERS = 100_000


@settings
class Grounded(Driver):
    name = "grounded"
    ranges = {"strictness": (0.1, 0.9)}  # noqa: RUF012

    strictness: Annotated[float, Field(ge=0, lt=1)] = 0.5  # 0 only marks the claims
    look_closer: bool = True
    detector: str = DEFAULT_DETECTOR
    rule: Path | None = None  # a file from `benchmarks/fit_rule.py`, in place of the one that ships

    def __post_init__(self) -> None:
        _ = self._fitted  # a faulty file is refused before any model loads

    @cached_property
    def _fitted(self) -> Rule:
        return load_rule(self.rule)

    def judge(self, row: Row) -> Flow[Judge | None]:
        """None for a chart, a document or a screenshot."""
        if (yield from is_graphic(row)):
            return None
        rule = self._fitted
        sight = yield from look_at(row.photos, row.model.companion(Detector, self.detector), rule.common_things)
        return Judge(row, sight, rule, looks_closer=self.look_closer)

    def drive(self, row: Row) -> Flow[Answer]:
        *earlier, last = row.turns
        question = last.text
        form = conversation_form([turn.text for turn in earlier if turn.role != "assistant"], question)
        form = "structured" if row.options.grammar else form
        if not row.photos or form == "creative":
            return (yield from write(row))
        if (judge := None if form == "reading" else (yield from self.judge(row))) is None:
            answer = yield from write(row)
            return replace(answer, claims=all_unchecked(answer.text))
        if form == "structured" or self.strictness == 0:
            answer = yield from write(row)
            claims, risk = yield from judge.mark(answer.text)
            return replace(answer, claims=claims, risk=risk)
        limits = Limits(form, self.strictness)
        # The witnesses see all photos together, and "this image" may mean the last one only.
        one_scene = sum(any(not isinstance(part, str) for part in turn.parts) for turn in row.prompt.turns) == 1
        if one_scene and (thing := asked_about(question)):
            return (yield from say_whether(judge, limits, thing))
        if declined := (yield from decline(judge, limits, question)):
            return declined
        repair = Repair(judge, limits, open_ended=form == "description")
        if repair.open_ended and one_scene:
            yield from repair.omissions.find(limits)
        return (yield from repair.run())


@settings
class Checking(Driver):
    """Marks a given text in place of writing one."""

    text: str
    grounded: Grounded

    def __post_init__(self) -> None:
        if len(self.text) > MAX_TEXT_CHARACTERS:
            raise VeridicalError(f"The text has over {MAX_TEXT_CHARACTERS:,} characters; check it in parts.")

    def drive(self, row: Row) -> Flow[Answer]:
        row.need_image("check")
        judge = yield from self.grounded.judge(row)
        claims, risk = (yield from judge.mark(self.text)) if judge else (all_unchecked(self.text), None)
        return Answer(None, self.text, None, len(row.model.tokenize(self.text)), risk=risk, claims=claims)
