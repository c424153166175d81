"""Puts claims to the witnesses, each once, and gives their risks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch

from veridical.engine.method import settle
from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import Assertion, find_assertions
from veridical.grounding.rule import Rule, Testimony
from veridical.grounding.sight import Sight
from veridical.grounding.witnesses import Stage, witnesses
from veridical.records import DOUBTED, Box, Claim

_JUDGED = ("object", "color", "count", "relation")
_BOXED = -4.0  # below this logit the detector's best box is a guess
_MOST_CLOSE_UPS = 16  # for one answer
_HEARD_AT_ONCE = 256  # claims; a witness may hold a vocabulary of logits for each


class Judge:
    def __init__(self, row: Row, sight: Sight, rule: Rule, *, looks_closer: bool = True) -> None:
        self.row, self.sight, self.rule, self.looks_closer = row, sight, rule, looks_closer
        self._heard: dict[Stage, dict[Assertion, dict[str, float]]] = {"testify": {}, "look_closer": {}}

    def hear(self, claims: Iterable[Assertion], stage: Stage = "testify") -> Flow[list[Testimony]]:
        contents, heard = [content_of(claim) for claim in claims], self._heard[stage]
        new = [content for content in dict.fromkeys(contents) if content not in heard]
        for start in range(0, len(new), _HEARD_AT_ONCE):
            batch = new[start : start + _HEARD_AT_ONCE]
            for witness in witnesses(stage):
                testimonies = yield from settle(witness(self.row, self.sight, batch))
                for content, scores in zip(batch, testimonies, strict=True):
                    heard.setdefault(content, {}).update(scores)
        return [heard[content] for content in contents]

    def risks(self, claims: Sequence[Assertion], *, quick: bool = False) -> Flow[dict[Assertion, float]]:
        """The risk of each claim that can be judged. That of a colour, count or relation supposes its things."""
        judged = [claim for claim in claims if claim.kind in _JUDGED and not claim.vague]
        testimonies = dict(zip(judged, (yield from self.hear(judged)), strict=True))
        risks = {claim: self.rule.risk(claim, heard) for claim, heard in testimonies.items()}
        looked_at = self._heard["look_closer"]
        for claim in judged if self.looks_closer and not quick else ():
            affordable = len(looked_at) < _MOST_CLOSE_UPS or content_of(claim) in looked_at
            if affordable and self.rule.is_unsure(claim, risks[claim]):
                (closer,) = yield from self.hear([claim], "look_closer")
                risks[claim] = self.rule.closer_risk({**testimonies[claim], **closer})
        return risks

    def mark(self, text: str, found: Sequence[Assertion] | None = None) -> Flow[tuple[list[Claim], float | None]]:
        """A text's claims, and the chance that any is false."""
        found = claims_in(text) if found is None else found
        risks = yield from self.risks(found)
        things = {claim.thing: risk for claim, risk in risks.items() if claim.kind == "object"}
        claims = []
        for claim in found:
            mark = _unchecked(text, claim)
            if claim in risks:
                # Nothing that is said of a thing is surer than the thing itself.
                risk = max(risks[claim], things.get(claim.thing, 0), things.get(claim.other or "", 0))
                box = self.box(claim.thing) if things.get(claim.thing, 1) < DOUBTED else None
                mark = replace(mark, risk=round(risk, 4), supported=risk < DOUBTED, box=box)
            claims.append(mark)
        distinct = {content_of(claim): risk for claim, risk in risks.items()}
        return claims, chance_of_any(distinct.values()) if distinct else None

    def box(self, thing: str) -> Box | None:
        seen = self.sight[thing]
        if len(self.row.photos) > 1 or seen.logits[seen.best] < _BOXED:
            return None
        x0, y0, x1, y1 = (seen.boxes[seen.best] * torch.tensor(self.row.photos[0].size * 2)).round().int().tolist()
        return x0, y0, x1, y1


def chance_of_any(risks: Iterable[float]) -> float:
    return round(1 - math.prod(1 - risk for risk in risks), 4)


def claims_in(text: str) -> list[Assertion]:
    return [claim for claim in find_assertions(text) if not claim.hedged and not claim.vague]


def content_of(claim: Assertion) -> Assertion:
    """What is claimed, wherever and however it is said."""
    return replace(claim, start=0, end=0, plural=False, hedged=False, modifiers=())


def all_unchecked(text: str) -> list[Claim]:
    return [_unchecked(text, claim) for claim in claims_in(text)]


def _unchecked(text: str, claim: Assertion) -> Claim:
    return Claim(text[claim.start : claim.end], claim.start, claim.end, claim.kind)
