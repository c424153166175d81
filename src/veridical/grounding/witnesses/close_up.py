"""The detector on each quarter of the photo, and then the model on a close-up of what it found."""

from collections.abc import Sequence

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.files.photos import Photo, open_photo
from veridical.grounding.language import Assertion
from veridical.grounding.sight import Sight, Sighting, crop
from veridical.grounding.witnesses.own_answer import question, tempered

_SURROUNDINGS = 1.6  # a close-up's side, as a multiple of the box's
_SMALLEST = 0.2  # of the photo's shorter side


def look_closer(row: Row, sight: Sight, claims: Sequence[Assertion]) -> Flow[list[dict[str, float]]]:
    closer = yield from sight.closer([name for claim in claims for name in (claim.thing, claim.head)])
    testimonies = []
    for claim in claims:
        seen = max(sight[claim.thing], closer[claim.thing], key=lambda sighting: sighting.score)
        (logits,) = yield from row.ask([question(claim)], about=_close_up(row.photos, seen))
        testimonies.append(
            {
                "closer_detection": max(closer[claim.thing].score, closer[claim.head].score),
                "close_up_answer": tempered(float(row.model.yes_margin(logits))),
            }
        )
    return testimonies


def _close_up(photos: Sequence[Photo], seen: Sighting) -> Photo:
    x0, y0, x1, y1 = seen.boxes[seen.best].tolist()
    number = min(int((x0 + x1) / 2), len(photos) - 1)
    image = photos[number].image
    side = max(_SURROUNDINGS * max((x1 - x0) * image.width, (y1 - y0) * image.height), _SMALLEST * min(image.size))
    width, height = min(side / image.width, 1), min(side / image.height, 1)
    left = min(max((x0 + x1 - width) / 2 - number, 0), 1 - width)
    top = min(max((y0 + y1 - height) / 2, 0), 1 - height)
    return open_photo(crop(image, (left, top, left + width, top + height)))
