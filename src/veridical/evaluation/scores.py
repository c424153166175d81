"""A benchmark's result, kept image by image so that any figure can be resampled and any two runs paired."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from veridical import stats

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Metric:
    """`statistic` gives a fraction where `percent` is set; tables then show it times 100."""

    name: str
    label: str
    statistic: stats.Statistic
    better: Literal["higher", "lower"] | None = None
    percent: bool = True
    digits: int = 1

    def describe(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "statistic"}


@dataclass(frozen=True)
class Mention:
    """`text[start:end]` of an answer names a thing that the benchmark knows as `name`."""

    name: str
    start: int
    end: int
    true: bool


@dataclass
class Scores:
    """`images` gives the order in which every statistic takes its weights. The first metric is the headline."""

    benchmark: str
    images: list[str]
    metrics: list[Metric]
    notes: list[str] = field(default_factory=list)
    unofficial: list[str] = field(default_factory=list)  # why the figures do not compare with published ones
    mentions: dict[str, list[Mention]] = field(default_factory=dict)  # by item id

    def metric(self, name: str) -> Metric:
        return {metric.name: metric for metric in self.metrics}[name]

    def value(self, name: str) -> float:
        return float(self.metric(name).statistic(np.ones((1, len(self.images))))[0])

    def interval(self, name: str) -> stats.Interval:
        return stats.bootstrap(self.metric(name).statistic, len(self.images))

    def figures(self) -> dict[str, dict[str, float | None]]:
        """Every metric's value and interval, as plain data."""
        intervals = stats.bootstrap_each({metric.name: metric.statistic for metric in self.metrics}, len(self.images))
        return {name: interval.to_dict() for name, interval in intervals.items()}

    def difference(self, other: "Scores", name: str) -> stats.Interval:
        """Ours minus the other's, paired over images."""
        if self.images != other.images:
            raise ValueError("scores of different images cannot be paired")
        return stats.paired(self.metric(name).statistic, other.metric(name).statistic, len(self.images))

    def to_dict(self) -> dict[str, Any]:
        figures = self.figures()
        return {
            "version": FORMAT_VERSION,
            "benchmark": self.benchmark,
            "images": len(self.images),
            "official": not self.unofficial,
            **{name: figure["value"] for name, figure in figures.items()},
            "intervals": {name: [figure["low"], figure["high"]] for name, figure in figures.items()},
            "notes": self.unofficial + self.notes,
        }


class Tally:
    """Named counts for each image, from which pooled ratios are built."""

    def __init__(self, images: Iterable[str]) -> None:
        self.images = sorted(set(images))
        self.index = {image: position for position, image in enumerate(self.images)}
        self._columns: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self.images)))

    def add(self, image: str, group: str = "", /, **counts: float) -> None:
        """`group` is put before each count's name, to keep a split or a subtask apart."""
        for name, count in counts.items():
            self._columns[group + name][self.index[image]] += count

    def total(self, name: str) -> int:
        return round(self._columns[name].sum())

    def ratio(self, above: str, below: str, group: str = "") -> stats.Statistic:
        return stats.ratio(self._columns[group + above], self._columns[group + below])
