"""Things that the witnesses find and the answer has not named."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torchvision.ops import box_iou

from veridical.engine.spans import Flow
from veridical.grounding.judge import Judge
from veridical.grounding.language import Assertion, thing_named, with_article
from veridical.grounding.limits import Limits

_WORTH_ASKING = -4.5  # the detector's score
_MOST_ASKED = 12
_SAME_THING = 0.5  # the overlap of two names' boxes
_ASIDE = 0.3  # of the width, from an edge


@dataclass
class Omissions:
    judge: Judge
    things: list[Assertion] = field(default_factory=list)  # the surest first
    introduced: int = 0

    def find(self, limits: Limits) -> Flow[None]:
        judge = self.judge
        names = dict.fromkeys(["person", *judge.sight.noticed(_WORTH_ASKING)])  # the detector overlooks people
        things = [thing for thing in map(thing_named, names) if thing.category == "thing"]
        risks = yield from judge.risks(things[:_MOST_ASKED], quick=True)
        for thing in sorted(risks, key=risks.__getitem__):
            if risks[thing] < limits.added and not any(self._covers(other, thing) for other in self.things):
                self.things.append(thing)

    def cross_off(self, said: Iterable[Assertion]) -> None:
        for claim in said:
            if claim.kind == "object" and claim.category == "thing":
                self.things = [thing for thing in self.things if not self._covers(claim, thing)]

    def introduce(self) -> str:
        """The opening of a sentence about the next thing, for the model to finish."""
        thing = self.things.pop(0)
        seen, name = self.judge.sight[thing.thing], with_article(thing.thing, mass=thing.mass)
        left, _, right, _ = seen.boxes[seen.best].tolist()
        verb = "are" if thing.plural else "is"
        self.introduced += 1
        if len(self.judge.row.photos) == 1 and self.introduced % 2 == 0 and abs(left + right - 1) > 1 - 2 * _ASIDE:
            return f"On the {'left' if left + right < 1 else 'right'}, there {verb} {name}"
        return [f"We can also see {name}", f"There {verb} also {name}", f"The photo also shows {name}"][
            self.introduced % 3
        ]

    def _covers(self, said: Assertion, thing: Assertion) -> bool:
        if said.head == thing.head or (said.is_person and thing.thing == "person"):
            return True
        first, second = self.judge.sight[said.thing], self.judge.sight[thing.thing]
        own = first.boxes[first.instances[: 5 if said.plural else 1]]
        return bool(torch.any(box_iou(own, second.boxes[second.best][None]) > _SAME_THING))
