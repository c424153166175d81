"""What the detector sees in a row's photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torchvision.ops import nms

from veridical.engine.spans import Flow, Work
from veridical.files.photos import Photo
from veridical.grounding.language import with_article
from veridical.models.detector import Detector, Regions

_SAME_INSTANCE = 0.4  # boxes that overlap this much are one thing
_REGIONS_WEIGHED = 40


@dataclass(frozen=True)
class Sighting:
    """How well each region fits one name."""

    logits: Tensor  # [regions]
    scores: Tensor  # the logit, plus the log odds of the name against the common things that the region might be
    boxes: Tensor  # [regions, 4]; those of the n-th photo lie n to the right

    @cached_property
    def best(self) -> int:
        return int(self.scores.argmax())

    @cached_property
    def instances(self) -> Tensor:
        """One region for each separate thing that may bear the name, the likeliest first."""
        top = self.scores.topk(min(_REGIONS_WEIGHED, len(self.scores)))
        return top.indices[nms(self.boxes[top.indices], top.values, _SAME_INSTANCE)]


class Sight:
    def __init__(self, detector: Detector, regions: Sequence[Regions], common_things: tuple[str, ...]) -> None:
        self.detector, self.common_things = detector, common_things
        self.regions = Regions(
            torch.cat([part.boxes + torch.tensor([index, 0, index, 0]) for index, part in enumerate(regions)]),
            torch.cat([part.weights for part in regions]),
            torch.cat([part.biases for part in regions]),
        )
        common = self.regions.logits(_embed_all(detector, common_things))
        self.rivals, self.usual = common.logsumexp(1), common.mean(1)
        self.best_logits, self.best_names = common.max(1)
        self._sightings: dict[str, Sighting] = {}

    def __getitem__(self, name: str) -> Sighting:
        return self._sightings[name]

    def look_for(self, names: Sequence[str]) -> Flow[None]:
        if new := [name for name in dict.fromkeys(names) if name not in self._sightings]:
            vectors = yield Work(self.detector.embed_names, [_query(name) for name in new])
            for name, logits in zip(new, self.regions.logits(torch.stack(vectors)).T, strict=True):
                self._sightings[name] = Sighting(logits, 2 * logits - self.rivals, self.regions.boxes)

    def noticed(self, least: float) -> list[str]:
        """The common things that are some region's best name, the surest first."""
        scores = 2 * self.best_logits - self.rivals
        order = scores.argsort(descending=True)[: int((scores > least).sum())]
        return [self.common_things[index] for index in dict.fromkeys(self.best_names[order].tolist())]


def look_at(photos: Sequence[Photo], detector: Detector, common_things: tuple[str, ...]) -> Flow[Sight]:
    regions = yield Work(detector.read, [photo.image for photo in photos])
    return Sight(detector, regions, common_things)


def _query(name: str) -> str:
    return f"a photo of {with_article(name)}"


@lru_cache(maxsize=2)
def _embed_all(detector: Detector, names: tuple[str, ...]) -> Tensor:
    return torch.stack(detector.embed_names([_query(name) for name in names]))
