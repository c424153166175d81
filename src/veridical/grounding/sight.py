"""What the detector sees in a row's photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision.ops import nms

from veridical.engine.spans import Flow, Work
from veridical.files.photos import Photo
from veridical.grounding.language import with_article
from veridical.models.detector import Detector, Regions, View

Window = tuple[float, float, float, float]  # x0, y0, x1, y1 as shares of a photo

_WHOLE = ((0.0, 0.0, 1.0, 1.0),)
_QUARTERS = tuple((x, y, x + 0.6, y + 0.6) for x in (0.0, 0.4) for y in (0.0, 0.4))  # they overlap
_SAME_INSTANCE = 0.4  # boxes that overlap this much are one thing
_REGIONS_WEIGHED = 40


@dataclass(frozen=True)
class Sighting:
    """How well each region fits one name."""

    logits: Tensor  # [regions]
    scores: Tensor  # the logit, plus the log odds of the name against the common things that the region might be
    boxes: Tensor  # [regions, 4]; those of the n-th photo lie n to the right
    likeness: Tensor  # [common things]: the cosine of each one's name with this one

    @cached_property
    def best(self) -> int:
        return int(self.scores.argmax())

    @cached_property
    def score(self) -> float:
        return float(self.scores[self.best])

    @cached_property
    def instances(self) -> Tensor:
        """One region for each separate thing that may bear the name, the likeliest first."""
        top = self.scores.topk(min(_REGIONS_WEIGHED, len(self.scores)))
        return top.indices[nms(self.boxes[top.indices], top.values, _SAME_INSTANCE)]


class Sight:
    def __init__(self, photos: Sequence[Photo], detector: Detector, regions: Regions, things: tuple[str, ...]) -> None:
        self.photos, self.detector, self.regions, self.common_things = photos, detector, regions, things
        self._names = _embed_all(detector, things)
        self.common = regions.logits(self._names)  # [regions, common things]
        self.rivals = self.common.logsumexp(1)
        self.best_logits, self.best_names = self.common.max(1)
        self._sightings: dict[str, Sighting] = {}
        self._closer: Sight | None = None

    def __getitem__(self, name: str) -> Sighting:
        return self._sightings[name]

    def look_for(self, names: Sequence[str]) -> Flow[None]:
        if new := [name for name in dict.fromkeys(names) if name not in self._sightings]:
            vectors = yield Work(self.detector.embed_names, [_query(name) for name in new])
            for name, vector, logits in zip(new, vectors, self.regions.logits(torch.stack(vectors)).T, strict=True):
                scores = 2 * logits - self.rivals
                self._sightings[name] = Sighting(logits, scores, self.regions.boxes, self._names @ vector)

    def closer(self, names: Sequence[str]) -> Flow["Sight"]:
        """The same photos a quarter at a time, which shows smaller things."""
        if self._closer is None:
            self._closer = yield from look_at(self.photos, self.detector, self.common_things, _QUARTERS)
        yield from self._closer.look_for(names)
        return self._closer

    def noticed(self, least: float) -> list[str]:
        """The common things that are some region's best name, the surest first."""
        scores = 2 * self.best_logits - self.rivals
        order = scores.argsort(descending=True)[: int((scores > least).sum())]
        return [self.common_things[index] for index in dict.fromkeys(self.best_names[order].tolist())]


def look_at(
    photos: Sequence[Photo], detector: Detector, common_things: tuple[str, ...], windows: Sequence[Window] = _WHOLE
) -> Flow[Sight]:
    views = [(number, window) for number in range(len(photos)) for window in windows]
    seen = yield Work(
        detector.read, [View((photos[n].digest, window), crop(photos[n].image, window)) for n, window in views]
    )
    boxes = [
        part.boxes * torch.tensor([x1 - x0, y1 - y0] * 2) + torch.tensor([number + x0, y0] * 2)
        for part, (number, (x0, y0, x1, y1)) in zip(seen, views, strict=True)
    ]
    weights, biases = torch.cat([part.weights for part in seen]), torch.cat([part.biases for part in seen])
    return Sight(photos, detector, Regions(torch.cat(boxes), weights, biases), common_things)


def crop(image: Image, window: Window) -> Image:
    x0, y0, x1, y1 = (int(share * side) for share, side in zip(window, image.size * 2, strict=True))
    return image.crop((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)))


def _query(name: str) -> str:
    return f"a photo of {with_article(name)}"


@lru_cache(maxsize=2)
def _embed_all(detector: Detector, names: tuple[str, ...]) -> Tensor:
    return torch.stack(detector.embed_names([_query(name) for name in names]))
