"""Theorems 1 to 3."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import rlclt
from support import gap, three_states

SKEWED = rlclt.Chain.from_matrix([[0.9, 0.1], [0.6, 0.4]], rewards=[0, 1])


def _two_state_sigma(p, q):
    return p * q * (2 - p - q) / (p + q) ** 3


def test_sigma_of_two_states():
    assert gap(rlclt.chain_martingale(SKEWED).covariance, _two_state_sigma(0.1, 0.6)) < 1e-12


def test_the_differences_are_a_martingale_with_covariance_sigma():
    chain = three_states().chain
    found = rlclt.chain_martingale(chain, np.eye(3)[:, :2])
    weighted = found.probability[:, None] * found.differences
    assert np.abs(np.eye(3)[found.state].T @ weighted).max() < 1e-12
    second = (chain.stationary[found.state, None] * weighted).T @ found.differences
    assert gap(found.covariance, second) < 1e-12


def test_the_mixing_constants_bound_every_power():
    chain = three_states().chain
    found, matrix = rlclt.mixing_constants(chain), chain.matrix().toarray()
    for n in range(40):
        distance = np.abs(np.linalg.matrix_power(matrix, n) - chain.stationary).sum(axis=1) / 2
        assert distance.max() <= found.k1 * found.rho**n + 1e-14
    assert found.rho < 1


def test_the_lattice_law_by_enumeration():
    matrix, masses = SKEWED.matrix().toarray(), np.zeros(8)
    for path in map(np.array, itertools.product([0, 1], repeat=7)):
        masses[path.sum()] += SKEWED.stationary[path[0]] * matrix[path[:-1], path[1:]].prod()
    (law,) = rlclt.lattice_laws(SKEWED, [7])
    assert gap(law.probabilities, masses) < 1e-12
    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000, scale=law.variance**0.5)
    assert law.w1 == pytest.approx(stats.wasserstein_distance(law.values, normal, masses), rel=1e-4)


def test_the_exact_w1_falls_as_the_square_root_and_lies_under_theorem_1():
    points, moments = [256, 1_024, 4_096], rlclt.chain_martingale(SKEWED).moments()
    exact = [law.w1 for law in rlclt.lattice_laws(SKEWED, points)]
    assert np.polyfit(np.log(points), np.log(exact), 1)[0] == pytest.approx(-0.5, abs=0.03)
    for n, w1 in zip(points, exact, strict=True):
        assert w1 < rlclt.martingale_bound(moments, n).printed


def test_the_compiled_sums_have_the_exact_distance():
    result = rlclt.chain_clt(SKEWED, checkpoints=[4, 16, 64], replicates=20_000, metrics="w1")
    measured = result.metrics["w1"]
    assert (measured["low"] <= result.exact_w1).all()
    assert (result.exact_w1 <= 2 * measured["high"] - measured["value"]).all()


def test_the_safe_bound_holds_where_the_printed_one_fails():
    variances = np.array([0.2, 1.8])

    def gap_of_cdfs(x):
        return abs(special.ndtr(x / np.sqrt(variances)).mean() - special.ndtr(x))

    def moment(power):
        return np.mean(variances ** (power / 2)) * stats.halfnorm.expect(lambda z: z**power)

    w1 = 2 * integrate.quad(gap_of_cdfs, 0, 12, limit=200)[0]
    bound = rlclt.martingale_bound(rlclt.MartingaleMoments([[1]], moment, mismatch=0.8), 10**10)
    assert w1 == pytest.approx(0.145, abs=0.001)
    assert bound.printed < 0.05 < w1 < bound.safe


@pytest.mark.parametrize(("dimension", "c1"), [(1, 4.78731), (2, 6.42747), (4, 8.45987)])
def test_steins_constants_by_hand(dimension, c1):
    """C₁ is the printed formula up to d = 3, and its other reading, (1 + 2d)·Γ/(dΓ), from there."""
    found = rlclt.stein_constants(dimension, 0.75)
    assert found.hessian == pytest.approx(c1 + 8, abs=1e-4)
    assert found.laplacian == pytest.approx(2 * (2 * dimension / np.pi) ** 0.5 + 8 * dimension)


def test_the_bound_is_the_printed_sum_at_its_best_beta():
    moments = rlclt.MartingaleMoments([[4.0]], lambda power: 1.0, mismatch=0)
    constants, left = rlclt.stein_constants(1, 0.5), np.arange(1.0, 1_001)
    by_hand = 2 / np.sqrt(1_000) * (constants.hessian + constants.laplacian) * (left**-0.75).sum()
    assert rlclt.martingale_bound(moments, 1_000, beta=0.5).printed == pytest.approx(by_hand)
    others = [rlclt.martingale_bound(moments, 1_000, b).printed for b in np.arange(0.05, 1, 0.05)]
    assert rlclt.martingale_bound(moments, 1_000).printed <= min(others)


@pytest.mark.parametrize(("mean", "status"), [(1, "calibrated"), (0.9, "biased")])
def test_a_users_sampler(mean, status):
    def sampler(count, rng):
        while True:
            yield rng.standard_exponential(count) - mean

    result = rlclt.martingale_clt(sampler, [[1]], [4, 256], 4_000, metrics="w1")
    assert result.verdict.status == status


def test_sigma_of_the_autoregression_is_the_sum_of_its_autocovariances():
    f, q = np.array([[0.6, 0.3], [-0.2, 0.5]]), np.array([[2.0, 0.5], [0.5, 1.0]])
    stationary = linalg.solve_discrete_lyapunov(f, q)
    lagged = sum(np.linalg.matrix_power(f, k) for k in range(1, 200)) @ stationary
    assert gap(rlclt.autoregression(f, q).covariance, stationary + lagged + lagged.T) < 1e-12


def test_sigma_of_the_queue_is_that_of_a_long_finite_one():
    matrix = 0.2 * np.eye(60, k=1) + 0.6 * np.eye(60, k=-1)
    finite = rlclt.Chain.from_matrix(matrix + np.diag(1 - matrix.sum(axis=1)), np.arange(60))
    found = rlclt.chain_martingale(finite)
    assert gap(rlclt.queue().covariance, found.covariance) < 1e-9
    assert gap(rlclt.queue().mean, found.mean) < 1e-9


@pytest.mark.parametrize("chain", [rlclt.autoregression(), rlclt.queue()], ids=lambda c: c.name)
def test_an_estimated_sigma_finds_the_closed_form_and_raises_the_floor(chain):
    unknown = dataclasses.replace(chain, mean=None, covariance=None)
    known, found = (rlclt.general_clt(c, [1_024], 2_000, metrics="bures") for c in (chain, unknown))
    assert (np.abs(found.sigma - chain.covariance) < 4 * found.sigma_error).all()
    assert found.metrics["bures"]["floor"] > known.metrics["bures"]["floor"]
    assert known.drift["supported"]
    assert "evidence, not proof" in known.verdict.text


def test_a_random_walk_has_no_drift():
    walk = rlclt.GeneralChain(
        start=lambda count, rng: np.zeros(count),
        step=lambda x, rng: x + rng.normal(size=x.shape),
        lyapunov=lambda x: 1 + x**2,
    )
    assert not rlclt.check_drift(walk).supported
