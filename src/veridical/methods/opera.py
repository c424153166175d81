"""OPERA (Huang et al., 2024): beam search that avoids leaning on one earlier token, and backs up when it does."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from veridical.engine.edits import Edit, Keys
from veridical.engine.lockstep import lockstep
from veridical.engine.method import Driver
from veridical.engine.row import Row
from veridical.engine.spans import Flow, Span
from veridical.engine.transcript import find_stop
from veridical.errors import VeridicalError
from veridical.methods.beams import Beam, Search, seat
from veridical.methods.settings import settings
from veridical.records import Answer

_OPENING = 10  # tokens; a column needs some length before it means anything
_LOG_COLUMN_UNIT = math.log(1e-7)
_LARGEST_LOG_PENALTY = 30.0  # a product of hundreds of factors would overflow


@dataclass(frozen=True, eq=False)
class ReadAttention(Edit):
    def weights(self, layer: int, weights: Tensor, keys: Keys) -> Tensor:
        strongest = weights.amax(1)  # [rows, keys]
        keys.readings["attention"] = strongest / strongest.sum(-1, keepdim=True)
        return weights


@dataclass(frozen=True, eq=False)
class WatchedBeam(Beam):
    # For each token, the log of the product of the scaled attention that it got from itself and all later ones.
    columns: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.float64))
    leaders: tuple[int, ...] = ()  # the largest column at each step
    traces: tuple[dict[str, Any], ...] = ()


@settings
class OPERA(Driver):
    name = "opera"
    samples = False
    presets = {"paper": {"beams": 5, "candidates": 5, "scale": 50.0, "penalty": 1.0, "threshold": 15, "rollbacks": 5}}  # noqa: RUF012
    ranges = {"scale": (10.0, 70.0), "penalty": (0.1, 2.0), "threshold": (5, 30)}  # noqa: RUF012

    beams: PositiveInt = 5
    candidates: PositiveInt = 5
    scale: PositiveFloat = 50.0
    penalty: NonNegativeFloat = 1.0
    threshold: PositiveInt = 15  # a column that has led more often than this causes a roll-back
    rollbacks: NonNegativeInt = 5  # the most to one position

    def drive(self, row: Row) -> Flow[Answer]:
        row.need_image(self.name)
        if row.options.sampling.temperature:
            raise VeridicalError("opera is a beam search and cannot sample; set the temperature to 0.")
        best = yield from self.search(row)
        seat([best], [row])
        row.traces = dict(enumerate(best.traces))
        cut = find_stop(row.transcript.text, row.options.stop)
        text = row.transcript.text[:cut].rstrip()
        if text:
            yield text.lstrip()
        tokens = len(row.tokens) if cut is None else row.transcript.tokens_covering(len(text))
        return Answer(None, text.lstrip(), "stop" if best.ended or cut is not None else "length", tokens)

    def search(self, row: Row) -> Flow[WatchedBeam]:
        rows = [row]
        while len(rows) < self.beams:
            rows.append((yield from row.fork()))
        history = [Search(self.beams, [WatchedBeam([])])]  # by length
        banned: dict[tuple[int, ...], set[int]] = defaultdict(set)  # after each prefix
        returns: Counter[int] = Counter()
        while len(history) <= row.max_tokens and not history[-1].settled:
            beams = history[-1].live
            growing = [
                self.grow(beam, own, banned.get(tuple(beam.tokens), set()), returns[len(beam.tokens)])
                for beam, own in zip(beams, seat(beams, rows), strict=True)
            ]
            history.append(history[-1].advance([child for brood in (yield from lockstep(growing)) for child in brood]))
            if (position := self.return_point(history[-1].live, returns)) is not None:
                returns[position] += 1
                for beam in history[-1].live:
                    banned[tuple(beam.tokens[:position])].add(beam.tokens[position])
                del history[position + 1 :]
        return history[-1].best()

    def grow(self, beam: WatchedBeam, row: Row, banned: set[int], returns: int) -> Flow[list[WatchedBeam]]:
        """The beam with each candidate added. A look-ahead that the cache does not keep shows where each would look."""
        step = yield from row.weigh(banned)
        logits, ids = step.logits.topk(min(self.candidates, len(step.logits)))
        logits, tokens = logits[logits.isfinite()].cpu().double(), ids[logits.isfinite()].tolist()
        if not tokens and banned:  # a grammar may allow no other token
            return (yield from self.grow(beam, row, set(), returns))
        if not tokens:
            raise VeridicalError("opera found no token with a finite logit; try --dtype float32, or milder settings.")
        depth, prompt = len(row.model.decoder.blocks), row.prompt
        edits = (*row.context.edits, ReadAttention(range(depth - 1, depth)))
        ahead = [Span([token], step.span.end, step.span.slot, prompt, False, 0, edits) for token in tokens]
        yield ahead

        attention = torch.stack([span.readings["attention"][: span.end] for span in ahead]).cpu().double()
        columns = torch.nn.functional.pad(beam.columns, (0, 1)) + (self.scale * attention[:, len(prompt) :]).log()
        largest, leaders = columns.max(-1)  # [candidates]
        if len(beam.tokens) < _OPENING:
            penalties = -attention[:, : prompt.image_end][:, prompt.image_mask].sum(-1)
        else:
            penalties = (largest + _LOG_COLUMN_UNIT).clamp(max=_LARGEST_LOG_PENALTY).exp()
        scores = beam.score + (logits - self.penalty * penalties).log_softmax(-1)

        children = []
        for token, score, own, leader, penalty in zip(tokens, scores, columns, leaders, penalties, strict=True):
            if token in row.model.end_tokens:
                children.append(replace(beam, score=float(score), ended=True))
                continue
            traces = beam.traces
            if step.trace is not None:
                fired = {"penalty": self.penalty * float(penalty), "column": int(leader), "rollbacks": returns}
                named = {"token": row.model.decode([token], special=True), "id": token}
                traces += (named | step.trace | {self.name: fired},)
            grown = [*beam.tokens, token]
            children.append(WatchedBeam(grown, float(score), False, own, (*beam.leaders, int(leader)), traces))
        return children

    def return_point(self, beams: Sequence[WatchedBeam], returns: Counter[int]) -> int | None:
        """The position just after a column that every beam keeps leaning on; the column itself once that is used up."""
        column = mode(beam.leaders[-1] for beam in beams) if beams else 0
        if column < _OPENING or any(beam.leaders.count(column) <= self.threshold for beam in beams):
            return None
        return next((position for position in (column + 1, column) if returns[position] < self.rollbacks), None)
