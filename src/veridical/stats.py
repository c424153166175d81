"""95% bootstrap intervals, AUROC and calibration.

The unit that is resampled is the image, since claims and questions about one image are not independent. Draws depend
only on the number of images and the seed, so two runs over the same images in the same order are paired.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
_CELLS_AT_ONCE = 2_000_000  # bounds the memory of one block of resamples

# Maps how often each image was drawn, (resamples, images), to one figure for each resample.
Statistic = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Interval:
    """A figure and its 95% interval. All are NaN where the figure is undefined."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def to_dict(self) -> dict[str, float | None]:
        return {name: None if math.isnan(number) else number for name, number in vars(self).items()}


@dataclass(frozen=True)
class CalibrationBin:
    low: float
    high: float
    count: int
    predicted: float
    observed: float


def bootstrap(statistic: Statistic, images: int, *, resamples: int = RESAMPLES, seed: int = 0) -> Interval:
    """The percentile interval of any statistic. Resamples in which it is undefined are left out."""
    return bootstrap_each({"": statistic}, images, resamples=resamples, seed=seed)[""]


def bootstrap_each(
    statistics: Mapping[str, Statistic], images: int, *, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """`bootstrap` of several statistics on one set of draws, which cost more than most statistics do."""
    values = {name: float(of(np.ones((1, images)))[0]) if images else math.nan for name, of in statistics.items()}
    drawn: dict[str, list[np.ndarray]] = {name: [] for name in values if images > 1 and not math.isnan(values[name])}
    for weights in _draws(images, resamples, seed) if drawn else ():
        for name, blocks in drawn.items():
            blocks.append(statistics[name](weights))
    ends = {name: np.nanpercentile(np.concatenate(blocks), [2.5, 97.5]).tolist() for name, blocks in drawn.items()}
    return {name: Interval(value, *ends.get(name, (math.nan, math.nan))) for name, value in values.items()}


def paired(first: Statistic, second: Statistic, images: int, *, seed: int = 0) -> Interval:
    """`first` minus `second`, with the same images drawn for both."""
    return bootstrap(lambda weights: first(weights) - second(weights), images, seed=seed)


def ratio(numerators: ArrayLike, denominators: ArrayLike = 1) -> Statistic:
    """One sum over another, such as false mentions over all mentions. Without denominators, the mean."""
    above, below = np.broadcast_arrays(np.asarray(numerators, float), np.asarray(denominators, float))
    return lambda weights: divide(weights @ above, weights @ below)


def ratio_interval(numerators: ArrayLike, denominators: ArrayLike = 1, *, seed: int = 0) -> Interval:
    return bootstrap(ratio(numerators, denominators), np.size(numerators), seed=seed)


def mean_interval(values: ArrayLike, *, seed: int = 0) -> Interval:
    return ratio_interval(values, seed=seed)


def divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return above / np.where(below == 0, np.nan, below)


def auroc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative, ties counting half. NaN if either kind is absent."""
    count = np.size(labels)
    return float(auroc_statistic(labels, scores, np.arange(count))(np.ones((1, count)))[0]) if count else math.nan


def auroc_interval(
    labels: ArrayLike, scores: ArrayLike, groups: Sequence[Hashable] | None = None, *, seed: int = 0
) -> Interval:
    """`groups` names each item's image; without it every item is resampled alone."""
    numbers: dict[Hashable, int] = {}
    owners = [numbers.setdefault(g, len(numbers)) for g in (range(np.size(labels)) if groups is None else groups)]
    return bootstrap(auroc_statistic(labels, scores, owners), len(numbers), seed=seed)


def auroc_statistic(labels: ArrayLike, scores: ArrayLike, owners: ArrayLike) -> Statistic:
    """`owners` is the index of each item's image. Sorts once; a resample then only reweights the items."""
    positive, score, owner = np.asarray(labels, bool), np.asarray(scores, float), np.asarray(owners, int)
    if np.isnan(score).any() or not positive.shape == score.shape == owner.shape:
        raise ValueError("AUROC needs one score, which is not NaN, for each label")
    order = np.argsort(score[~positive])
    negatives, negative_owner = score[~positive][order], owner[~positive][order]
    below, below_or_tied = (np.searchsorted(negatives, score[positive], side) for side in ("left", "right"))

    def statistic(weights: np.ndarray) -> np.ndarray:
        lowest = np.pad(weights[:, negative_owner].cumsum(axis=1), ((0, 0), (1, 0)))  # weight of the k lowest
        drawn = weights[:, owner[positive]]
        wins = (drawn * (lowest[:, below] + lowest[:, below_or_tied])).sum(axis=1) / 2
        return divide(wins, drawn.sum(axis=1) * lowest[:, -1])

    return statistic


def calibration_bins(labels: ArrayLike, risks: ArrayLike, bins: int = 10) -> list[CalibrationBin]:
    """Predicted against observed rates in bins of equal width. Empty bins are left out."""
    outcome, risk = np.asarray(labels, float), np.asarray(risks, float)
    if not ((risk >= 0) & (risk <= 1)).all():
        raise ValueError("risks must lie between 0 and 1")
    index = np.minimum((risk * bins).astype(int), bins - 1)
    members = {i: index == i for i in np.unique(index).tolist()}
    return [
        CalibrationBin(i / bins, (i + 1) / bins, int(m.sum()), float(risk[m].mean()), float(outcome[m].mean()))
        for i, m in members.items()
    ]


def calibration_error(labels: ArrayLike, risks: ArrayLike, bins: int = 10) -> float:
    """The expected calibration error: the bins' gaps, weighted by their size."""
    found = calibration_bins(labels, risks, bins)
    return sum(b.count * abs(b.predicted - b.observed) for b in found) / np.size(labels) if found else math.nan


def _draws(images: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(seed)
    block = max(1, min(250, _CELLS_AT_ONCE // images))
    for start in range(0, resamples, block):
        rows = min(block, resamples - start)
        picks = random.integers(images, size=(rows, images)) + images * np.arange(rows)[:, None]
        yield np.bincount(picks.ravel(), minlength=rows * images).reshape(rows, images).astype(float)
