import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from veridical import stats

items = st.lists(st.tuples(st.booleans(), st.integers(-3, 3), st.integers(0, 3)), min_size=2, max_size=30)


@given(items, st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_weighted_auroc_counts_the_pairs_of_the_repeated_items(rows, weights):
    drawn = [row for row in rows for _ in range(weights[row[2]])]
    pairs = [(p > n) + (p == n) / 2 for yes, p, _ in drawn if yes for no, n, _ in drawn if not no]
    assume(pairs)
    statistic = stats.auroc_statistic(*zip(*rows, strict=True))
    assert statistic(np.array([weights], float))[0] == pytest.approx(np.mean(pairs))


def test_undefined_figures_are_nan_and_null():
    assert math.isnan(stats.auroc([1, 1], [0.1, 0.2]))
    assert stats.ratio_interval([0, 0], [0, 0]).to_dict() == {"value": None, "low": None, "high": None}
    assert stats.mean_interval([]).to_dict()["value"] is None
    assert stats.mean_interval([3]).to_dict() == {"value": 3, "low": None, "high": None}


def test_a_mean_interval_matches_the_normal_approximation():
    values = np.random.default_rng(1).normal(size=900)
    interval, half = stats.mean_interval(values), 1.96 * values.std() / 30
    assert (interval.low, interval.high) == pytest.approx((values.mean() - half, values.mean() + half), abs=0.006)


def test_a_ratio_is_pooled_not_averaged():
    assert stats.ratio_interval([1, 0], [1, 9]).value == pytest.approx(0.1)


def test_pairing_sees_a_shift_that_separate_intervals_hide():
    values = np.random.default_rng(0).normal(size=100)
    assert stats.mean_interval(values + 0.05).low < stats.mean_interval(values).high
    change = stats.paired(stats.ratio(values + 0.05), stats.ratio(values), 100)
    assert (change.low, change.high) == pytest.approx((0.05, 0.05)) and change.excludes_zero


def test_copies_within_an_image_do_not_narrow_the_interval():
    labels = np.arange(40) % 2
    scores = labels + np.random.default_rng(0).normal(size=40)
    once = stats.auroc_interval(labels, scores)
    grouped = stats.auroc_interval(np.tile(labels, 9), np.tile(scores, 9), list(range(40)) * 9)
    assert vars(grouped) == pytest.approx(vars(once))


def test_calibration_by_hand():
    labels, risks = [0, 0, 1, 1], [0.1, 0.3, 0.2, 1.0]
    low, high = stats.calibration_bins(labels, risks, bins=2)
    assert (low.count, low.predicted, low.observed, high.count) == pytest.approx((3, 0.2, 1 / 3, 1))
    assert stats.calibration_error(labels, risks, bins=2) == pytest.approx(0.1)


def test_statistics_that_share_their_draws_keep_their_own_intervals():
    values = np.arange(30.0)
    statistics = {"undefined": stats.ratio(values, 0), "mean": stats.ratio(values), "share": stats.ratio(values > 9)}
    found = stats.bootstrap_each(statistics, 30)
    assert found["undefined"].to_dict() == {"value": None, "low": None, "high": None}
    assert (found["mean"], found["share"]) == (stats.mean_interval(values), stats.mean_interval(values > 9))
