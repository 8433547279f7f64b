import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, spatial, stats

import rlclt
from rlclt.distances.measuring import gaussian
from rlclt_plugins.convex import Ball, Convex, Energy, HalfSpace, norm_distribution
from rlclt_plugins.metrics import Bures, WhitenedBures
from support import three_states

NEW = ["whitened-w1", "whitened-bures", "half-space", "ball", "convex", "energy"]
SINGULAR = np.array([[2.0, 1, 3], [1, 1, 2], [3, 2, 5]])


def _value(metric, points, covariance):
    law = gaussian(covariance, points.shape[1])
    return metric.distance(points, law, np.random.default_rng(1))


@pytest.mark.parametrize("metric", NEW)
def test_the_law_itself_lies_at_the_floor(metric):
    points = np.random.default_rng(1).multivariate_normal(np.zeros(3), SINGULAR, 300)
    found = rlclt.distance(points, SINGULAR, metric)
    assert found.low == 0
    assert 0.3 < found.value / found.floor < 3


@pytest.mark.parametrize("metric", NEW)
def test_a_law_with_no_spread_is_no_error(metric):
    assert rlclt.distance(np.zeros((8, 2)), np.zeros((2, 2)), metric).value == 0


def test_the_reference_draws_are_not_the_users_own():
    points = np.random.default_rng(0).normal(size=(400, 8))
    assert rlclt.distance(points, np.eye(8), "w1").value == pytest.approx(1.8, abs=0.1)


class _Unbiased:
    """An unbiased estimate of ‖mean‖², which is often negative."""

    def distance(self, points, law, rng):
        half = len(points) // 2
        return points[:half].mean(axis=0) @ points[half:].mean(axis=0)


class _SlightlyNegative:
    def distance(self, points, law, rng):
        return -0.001


def test_a_metric_may_be_negative():
    metrics = [_SlightlyNegative(), _Unbiased()]
    result = rlclt.evaluate(
        three_states(), [9_000, 20_000, 40_000], 50, metrics=metrics, forecast=False
    )
    for curve in result.metrics.values():
        assert (curve.low <= curve.value).all()
        assert (curve.value <= curve.high).all()
        assert curve.rate is None
    assert result.metrics["_SlightlyNegative"].value.tolist() == [-0.001] * 3


@given(st.integers(0, 10**6))
def test_whitening_undoes_any_linear_map(seed):
    rng = np.random.default_rng(seed)
    points = rng.exponential(size=(50, 3))
    mixing = (rng.normal(size=(3, 3)) + 4 * np.eye(3)) * [1e-3, 1, 1e3]
    found = _value(WhitenedBures(), points @ mixing, mixing.T @ mixing)
    assert found == pytest.approx(_value(Bures(), points, np.eye(3)), rel=1e-6)


def test_a_large_sample_is_whitened_in_pieces():
    points = np.random.default_rng(3).normal(size=(34_000, 2)) * [100, 0.01] + [0, 0.005]
    found = rlclt.distance(points, np.diag([1e4, 1e-4]), "whitened-bures")
    assert found.points == 34_000
    assert 0.45 < found.low <= 0.5 <= found.high < 0.55


def test_bures_in_many_dimensions_has_the_closed_form():
    points = np.random.default_rng(0).normal(size=(100, 40))
    roots = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)))
    expected = np.sqrt((points.mean(axis=0) ** 2).sum() + ((roots - 2) ** 2).sum())
    assert _value(Bures(), points, 4 * np.eye(40)) == pytest.approx(expected, rel=1e-9)


def test_the_half_space_gap_of_a_shift():
    deviations = np.array([100, 1, 0.01])
    points = deviations * np.random.default_rng(0).normal([0, 0.6, 0.8], size=(20_000, 3))
    found = _value(HalfSpace(), points, np.diag(deviations**2))
    assert found == pytest.approx(2 * stats.norm.cdf(0.5) - 1, abs=4 * 0.005)


@pytest.mark.parametrize(("few", "many", "ratio"), [(1, 1, 1e-4), (1, 2, 0.3), (3, 60, 0.5)])
def test_the_law_of_the_norm_against_a_convolution(few, many, ratio):
    weights = 7 * np.array([1.0] * few + [ratio] * many)
    cdf = norm_distribution(gaussian(np.diag(weights), few + many))
    for bound in weights.sum() * np.array([0.3, 0.8, 1.3, 3]):
        expected = integrate.quad(
            lambda u, b=bound: stats.chi2.cdf(b / 7 - ratio * stats.chi2.ppf(u, many), few), 0, 1
        )[0]
        assert cdf(np.sqrt([bound]))[0] == pytest.approx(expected, abs=1e-4)


def test_the_ball_gap_is_that_of_the_norms():
    points = np.random.default_rng(0).normal(size=(200, 4))
    expected = stats.kstest((points**2).sum(axis=1) / 2, stats.chi2(4).cdf).statistic
    assert _value(Ball(), points, 2 * np.eye(4)) == pytest.approx(expected)


def test_the_convex_gap_sees_a_spread_in_quiet_states_that_the_others_miss():
    deviations = np.array([100.0] + [1] * 19)
    points = np.random.default_rng(0).normal(size=(2_000, 20)) * np.array([100] + [1.2] * 19)
    ball, half, convex = (
        _value(m, points, np.diag(deviations**2)) for m in (Ball(), HalfSpace(), Convex())
    )
    assert max(ball, half) < 0.1 < 0.35 < convex < 0.5


def test_the_energy_distance_against_all_pairs():
    rng = np.random.default_rng(0)
    points, draws = (
        rng.exponential(size=(60, 3)),
        rng.multivariate_normal([0] * 3, SINGULAR, 40_000),
    )
    terms = 2 * spatial.distance.cdist(draws, points).mean(axis=1)
    terms -= np.sqrt(2) * np.linalg.norm(draws, axis=1)  # Y − Y′ is distributed as √2·Y
    expected = terms.mean() - spatial.distance.cdist(points, points).mean()
    found = _value(Energy(directions=2_048), points, SINGULAR) ** 2
    assert found == pytest.approx(expected, abs=4 * terms.std() / 200)
