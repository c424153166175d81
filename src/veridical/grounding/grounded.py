"""`grounded`: checks each claim against the photo, and repairs the answer."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from veridical.engine.method import Driver
from veridical.engine.request import write
from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.engine.transcript import find_stop
from veridical.errors import VeridicalError
from veridical.grounding.graphics import is_graphic
from veridical.grounding.judge import DOUBTED, Judge, unchecked
from veridical.grounding.language import Assertion, asked_about, find_assertions, pluralize, presumed, request_form
from veridical.grounding.omissions import Omissions
from veridical.grounding.repair import Repair
from veridical.grounding.rule import group_of, load_rule
from veridical.grounding.sight import look_at
from veridical.methods.settings import settings
from veridical.models.detector import DEFAULT_DETECTOR, Detector
from veridical.records import Answer, FinishReason, Removal

MAX_TEXT_CHARACTERS = 100_000

# The risks from which a claim is taken out, at the default strictness. A description can always say something
# else, whereas the answer to a question may have nothing to put in its place.
_THING_IN_A_DESCRIPTION = 0.2
_IN_AN_ANSWER = 0.8
_ADDED = 0.1  # an omitted thing is added below this risk
_ABSENT = 0.5  # a question that presumes a thing is declined from this risk


@settings
class Grounded(Driver):
    name = "grounded"

    strictness: Annotated[float, Field(ge=0, lt=1)] = 0.5  # 0 only marks the claims
    detector: str = DEFAULT_DETECTOR
    rule: str | None = None  # a file from `benchmarks/fit_rule.py`, in place of the one that ships

    def judge(self, row: Row) -> Flow[Judge]:
        rule = load_rule(self.rule)
        sight = yield from look_at(row.photos, row.model.companion(Detector, self.detector), rule.common_things)
        return Judge(row, sight, rule)

    def drive(self, row: Row) -> Flow[Answer]:
        question = row.prompt.turns[-1].text
        form = request_form(question)
        if not row.photos or form == "creative":
            return (yield from write(row))
        judge = None if form == "reading" else (yield from self.judge(row))
        if judge is None or (yield from is_graphic(judge)):
            answer = yield from write(row)
            return replace(answer, claims=[unchecked(answer.text, claim) for claim in find_assertions(answer.text)])
        if form == "structured" or self.strictness == 0:
            answer = yield from write(row)
            claims, risk = yield from judge.mark(answer.text)
            return replace(answer, claims=claims, risk=risk)
        if declined := (yield from self._decline(judge, question)):
            return declined
        omissions = None
        if form == "description":
            omissions = yield from Omissions.find(judge, self._limit(_ADDED))
        answer = yield from Repair(judge, partial(self._limit_for, form), omissions).run()
        if (thing := asked_about(question)) and (yes := re.match(r"Yes\b", answer.text)):
            said = [claim for claim in find_assertions(answer.text) if not claim.hedged]
            claims, risk = yield from judge.mark(answer.text, [replace(thing, start=0, end=yes.end()), *said])
            return replace(answer, claims=claims, risk=risk)
        return answer

    def _decline(self, judge: Judge, question: str) -> Flow[Answer | None]:
        """Says that a thing is not there, if the question presumes it or asks whether it is."""
        row, asked = judge.row, asked_about(question)
        risks = yield from judge.risks([asked] if asked else presumed(question))
        limit = partial(self._limit_for, "premise")
        if not (absent := [thing for thing in risks if risks[thing] >= limit(thing)]):
            return None
        thing = min(absent, key=lambda thing: (thing.category != "thing", -risks[thing]))
        missing = f"are no {pluralize(thing.thing)}" if thing.plural else f"is no {thing.thing}"
        text = f"{'No, there' if asked else 'There'} {missing} in the image{'s' * (len(row.photos) > 1)}."
        text = text[: find_stop(text, row.options.stop)].rstrip()
        tokens = row.model.tokenize(text)
        row.extend(tokens[: row.max_tokens])
        text = row.transcript.text.strip()
        yield text
        removal = Removal(question, thing.thing, round(risks[thing], 4))
        reason: FinishReason = "length" if len(tokens) > row.max_tokens else "stop"
        return Answer(None, text, reason, len(row.tokens), risk=round(1 - risks[thing], 4), removed=[removal])

    def _limit_for(self, form: str, claim: Assertion) -> float:
        is_thing = group_of(claim) == "thing"
        if form == "premise":
            return self._limit(_ABSENT if is_thing else _IN_AN_ANSWER)
        if form == "question":
            return self._limit(_IN_AN_ANSWER)
        return self._limit(_THING_IN_A_DESCRIPTION if is_thing and form == "description" else DOUBTED)

    def _limit(self, usual: float) -> float:
        """Strictness divides the odds that a claim may have."""
        return usual * (1 - self.strictness) / (usual * (1 - self.strictness) + (1 - usual) * self.strictness)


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
        if (yield from is_graphic(judge)):
            claims, risk = [unchecked(self.text, claim) for claim in find_assertions(self.text)], None
        else:
            claims, risk = yield from judge.mark(self.text)
        return Answer(None, self.text, None, len(row.model.tokenize(self.text)), risk=risk, claims=claims)
