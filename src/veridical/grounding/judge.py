"""Puts claims to the witnesses, each once, and gives their risks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import Assertion, find_assertions
from veridical.grounding.rule import Rule, Testimony
from veridical.grounding.sight import Sight
from veridical.grounding.witnesses import witnesses
from veridical.records import Box, Claim

DOUBTED = 0.5  # a claim is supported if its risk is lower
_JUDGED = ("object", "color", "count", "relation")
_BOXED = -4.0  # below this logit the detector's best box is a guess


class Judge:
    def __init__(self, row: Row, sight: Sight, rule: Rule) -> None:
        self.row, self.sight, self.rule = row, sight, rule
        self._testimonies: dict[Assertion, Testimony] = {}

    def hear(self, claims: Iterable[Assertion]) -> Flow[list[Testimony]]:
        contents = [content_of(claim) for claim in claims]
        if new := [content for content in dict.fromkeys(contents) if content not in self._testimonies]:
            heard: list[dict[str, float]] = [{} for _ in new]
            for testify in witnesses():
                for testimony, scores in zip(heard, (yield from testify(self.row, self.sight, new)), strict=True):
                    testimony.update(scores)
            self._testimonies.update(zip(new, heard, strict=True))
        return [self._testimonies[content] for content in contents]

    def risks(self, claims: Sequence[Assertion]) -> Flow[dict[Assertion, float]]:
        """The risk of each claim that can be judged. That of a colour, count or relation supposes its things."""
        judged = [claim for claim in claims if claim.kind in _JUDGED]
        testimonies = yield from self.hear(judged)
        return {claim: self.rule.risk(claim, heard) for claim, heard in zip(judged, testimonies, strict=True)}

    def mark(self, text: str, found: Sequence[Assertion] | None = None) -> Flow[tuple[list[Claim], float | None]]:
        """A text's claims, and the chance that any is false."""
        found = [claim for claim in find_assertions(text) if not claim.hedged] if found is None else found
        risks = yield from self.risks(found)
        distinct = {content_of(claim): risk for claim, risk in risks.items()}
        things = {claim.thing: risk for claim, risk in risks.items() if claim.kind == "object"}
        claims = []
        for claim in found:
            mark = unchecked(text, claim)
            if claim in risks:
                # Nothing that is said of a thing is surer than the thing itself.
                risk = max(risks[claim], things.get(claim.thing, 0), things.get(claim.other or "", 0))
                box = self.box(claim.thing) if things.get(claim.thing, 1) < DOUBTED else None
                mark = replace(mark, risk=round(risk, 4), supported=risk < DOUBTED, box=box)
            claims.append(mark)
        return claims, round(1 - math.prod(1 - risk for risk in distinct.values()), 4) if distinct else None

    def box(self, thing: str) -> Box | None:
        seen = self.sight[thing]
        if len(self.row.photos) > 1 or seen.logits[seen.best] < _BOXED:
            return None
        x0, y0, x1, y1 = (seen.boxes[seen.best] * torch.tensor(self.row.photos[0].size * 2)).round().int().tolist()
        return x0, y0, x1, y1


def content_of(claim: Assertion) -> Assertion:
    """What is claimed, wherever and however it is said."""
    return replace(claim, start=0, end=0, plural=False, hedged=False, modifiers=())


def unchecked(text: str, claim: Assertion) -> Claim:
    return Claim(text[claim.start : claim.end], claim.start, claim.end, claim.kind)
