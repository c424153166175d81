"""What labels say about one photo, and the relations that its geometry makes certain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

from veridical.scaffold.records import Source

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 as shares of the photo

OPPOSITES = {"left_of": "right_of", "above": "below", "in_front_of": "behind"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}
_GAP = 0.01  # between boxes, which are drawn loosely
_NEARER = 0.9  # a thing's far side, against the other's near side
_MOST_COUNTED = 6  # labellers stop boxing each one of a larger number
_COUNTED_AREA = 0.002


@dataclass(frozen=True)
class Thing:
    name: str
    box: Box
    area: float  # as a share of the photo
    crowd: bool = False  # several things as one, or stuff such as a road
    depth: tuple[float, float] | None = None  # its nearest and farthest points


@dataclass(frozen=True)
class Kind:
    """All things of one name. What is said of them holds for each, so "the chair" is safe among several."""

    name: str
    things: Sequence[Thing]

    @cached_property
    def box(self) -> Box:
        x0, y0, x1, y1 = zip(*(thing.box for thing in self.things), strict=True)
        return min(x0), min(y0), max(x1), max(y1)

    @cached_property
    def area(self) -> float:
        return max(thing.area for thing in self.things)

    @property
    def count(self) -> int | None:
        """None where a person might count otherwise."""
        unclear = any(thing.crowd or thing.area < _COUNTED_AREA for thing in self.things)
        nested = any(_covered(a.box, b.box) > 0.8 for a, b in permutations(self.things[: _MOST_COUNTED + 1], 2))
        return None if unclear or nested or len(self.things) > _MOST_COUNTED else len(self.things)

    @property
    def side(self) -> str | None:
        x0, _, x1, _ = self.box
        middle = (x0 + x1) / 2
        if abs(middle - 0.5) < 0.07 and len(self.things) == 1 and x1 - x0 < 0.8:
            return "middle"
        return "left" if middle < 0.33 and x1 < 0.55 else "right" if middle > 0.67 and x0 > 0.45 else None

    def relations_to(self, other: "Kind") -> list[str]:
        return [*self._before(other), *(OPPOSITES[relation] for relation in other._before(self))]

    def _before(self, other: "Kind") -> list[str]:
        (x0, _, x1, y1), (other_x0, other_y0, other_x1, _) = self.box, other.box
        own, others = ([thing.depth for thing in kind.things if thing.depth] for kind in (self, other))
        has_depth = len(own) == len(self.things) and len(others) == len(other.things)
        in_line = min(x1, other_x1) - max(x0, other_x0) > 0.5 * min(x1 - x0, other_x1 - other_x0)
        holds = {
            "left_of": x1 + _GAP < other_x0,
            "above": in_line and y1 + _GAP < other_y0,
            "in_front_of": has_depth and max(far for _, far in own) < _NEARER * min(near for near, _ in others),
        }
        return [relation for relation, true in holds.items() if true]


@dataclass(eq=False)
class Scene:
    source: Source
    things: Sequence[Thing]
    complete: Collection[str] | None = None  # the names whose every instance is labelled; None for all
    size: tuple[int, int] | None = None  # of the picture that was labelled
    kinds: dict[str, Kind] = field(init=False)  # the largest first

    def __post_init__(self) -> None:
        by_name: dict[str, list[Thing]] = {}
        for thing in sorted(self.things, key=lambda thing: -thing.area):
            by_name.setdefault(thing.name, []).append(thing)
        self.kinds = {name: Kind(name, things) for name, things in by_name.items()}

    def labels_all(self, name: str) -> bool:
        return self.complete is None or name in self.complete

    def lacks(self, name: str) -> bool:
        """A "wine glass" is a "glass" too."""
        return self.labels_all(name) and not any(f" {own}".endswith(f" {name}") for own in self.kinds)


def spoken(label: object) -> str:
    """A class's name as it stands in a sentence."""
    return " ".join(str(label).replace("_", " ").lower().split())


def _covered(box: Box, by: Box) -> float:
    width, height = min(box[2], by[2]) - max(box[0], by[0]), min(box[3], by[3]) - max(box[1], by[1])
    return max(0, width) * max(0, height) / max(1e-9, (box[2] - box[0]) * (box[3] - box[1]))
