"""Questions that presume a thing, or ask whether it is there."""

import re
from dataclasses import replace

from veridical.engine.spans import Flow
from veridical.engine.transcript import find_stop
from veridical.grounding.judge import Judge, chance_of_any, claims_in
from veridical.grounding.language import Assertion, pluralize, presumed
from veridical.grounding.limits import Limits
from veridical.grounding.repair import Repair
from veridical.grounding.rule import FALSE_SHARE, scale_odds
from veridical.records import DOUBTED, Answer, Claim, FinishReason, Removal


def decline(judge: Judge, limits: Limits, question: str) -> Flow[Answer | None]:
    """Says that a thing is not there, if the question presumes one that is not."""
    row = judge.row
    risks = yield from judge.risks(presumed(question))
    if not (absent := [thing for thing in risks if risks[thing] >= limits.presumed(thing)]):
        return None
    thing = min(absent, key=lambda thing: (thing.category != "thing", -risks[thing]))
    missing = f"are no {pluralize(thing.thing)}" if thing.plural else f"is no {thing.thing}"
    text = f"There {missing} in the image{'s' * (len(row.photos) > 1)}."
    tokens = row.tokenize(text[: find_stop(text, row.options.stop)].rstrip())
    row.extend(tokens[: row.max_tokens])
    text = row.transcript.text.strip()
    yield text
    reason: FinishReason = "length" if len(tokens) > row.max_tokens else "stop"
    removal = Removal(question[thing.start : thing.end], thing.thing, round(risks[thing], 4))
    if missing not in text:
        return Answer(None, text, reason, len(row.tokens), removed=[removal])
    denial = _verdict(text, len(text), risks[thing], present=False)
    return Answer(None, text, reason, len(row.tokens), risk=denial.risk, claims=[denial], removed=[removal])


def say_whether(judge: Judge, limits: Limits, thing: Assertion) -> Flow[Answer]:
    """The witnesses choose between yes and no, and the model words the answer."""
    repair = Repair(judge, limits, open_ended=False)
    if (risk := (yield from judge.risks([thing])).get(thing)) is None:
        return (yield from repair.run())
    yes, no = judge.row.model.yes_no_tokens
    right, wrong = (yes, no) if risk < limits.asked else (no, yes)
    logits = (yield from judge.row.weigh()).logits
    judge.row.extend([right[int(logits[right].argmax())]])  # merely denied the other word, a model often evades
    repair.bans[0] = set(wrong)
    answer = yield from repair.run()
    if not (word := re.match(r"(yes)\b|no\b", answer.text, re.IGNORECASE)):
        return answer
    verdict = _verdict(answer.text, word.end(), risk, present=bool(word[1]))
    _, others = yield from judge.mark(
        answer.text, [claim for claim in claims_in(answer.text) if claim.head != thing.head]
    )
    total = chance_of_any([verdict.risk or 0, others or 0])
    verdict = replace(verdict, box=judge.box(thing.thing)) if word[1] else verdict
    return replace(answer, claims=[verdict, *answer.claims], risk=total)


def _verdict(text: str, end: int, risk: float, *, present: bool) -> Claim:
    """A thing that someone asks about is taken to be absent as often as present."""
    absent = scale_odds(risk, (1 - FALSE_SHARE) / FALSE_SHARE)
    wrong = absent if present else 1 - absent
    return Claim(text[:end], 0, end, "object" if present else "absence", round(wrong, 4), wrong < DOUBTED)
