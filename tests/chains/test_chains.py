import numpy as np
import pytest
from scipy import sparse

import rlclt
from rlclt.chains import solvers
from support import gap


def test_rewards_by_state_or_by_move_dense_or_sparse():
    matrix, rewards = np.array([[0.5, 0.5], [0.2, 0.8]]), np.array([[1.0, 3.0], [0.0, 5.0]])
    values = np.linalg.solve(np.eye(2) - 0.9 * matrix, (matrix * rewards).sum(axis=1))
    for pair in [(matrix, rewards), (sparse.csr_array(matrix), sparse.coo_array(rewards))]:
        found = rlclt.limit(rlclt.Problem(rlclt.Chain.from_matrix(*pair), 0.9))
        assert gap(found.theta_star, values) < 1e-12
    by_state = rlclt.Chain.from_matrix(matrix, [2, 4])
    assert gap(rlclt.limit(rlclt.Problem(by_state, 0.9)).theta_star, values) < 1e-12


def test_transient_states_are_dropped_and_named():
    chain = rlclt.Chain.from_matrix([[0, 1, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]], [0, 0, 1])
    assert chain.states.tolist() == [1, 2]
    assert "Kept 2 of 3" in chain.notices[0]


@pytest.mark.parametrize(
    ("matrix", "rewards", "said"),
    [
        ([[0.5, 0.5]], [0], "square"),
        ([[1.2, -0.2], [0.5, 0.5]], [0, 0], "negative"),
        ([[0.5, 0.3], [0.5, 0.5]], [0, 0], "sum to 0.8"),
        ([[0, 0], [0.5, 0.5]], [0, 0], "sum to 0"),
        ([[np.nan, 1], [0.5, 0.5]], [0, 0], "NaN"),
        ([[0.5, 0.5], [0.5, 0.5]], [0, np.inf], "infinity"),
        ([[0.5, 0.5], [0.5, 0.5]], [0, 0, 0], "shape"),
    ],
)
def test_a_bad_matrix_is_refused(matrix, rewards, said):
    with pytest.raises(rlclt.RlcltError, match=said):
        rlclt.Chain.from_matrix(matrix, rewards)


def test_a_nearly_reducible_chain_keeps_its_digits():
    p, q = 1e-15, 3e-15
    chain = rlclt.Chain.from_matrix([[1 - p, p], [q, 1 - q]], [1, 0])
    assert gap(chain.stationary, [0.75, 0.25]) < 1e-14
    assert gap(rlclt.chain_martingale(chain).covariance, p * q * (2 - p - q) / (p + q) ** 3) < 1e-9


def _random_sparse(size, rng):
    targets = np.c_[(np.arange(size) + 1) % size, rng.integers(size, size=(size, 2))]
    entries = (rng.dirichlet(np.ones(3), size).ravel(), targets.ravel(), 3 * np.arange(size + 1))
    return sparse.csr_array(entries)


@pytest.mark.parametrize("widest_cut", [0, 10**6], ids=["iterative", "direct"])
def test_large_solvers_agree_with_dense_algebra(widest_cut, monkeypatch):
    monkeypatch.setattr(solvers, "_WIDEST_CUT", widest_cut)
    rng, size = np.random.default_rng(0), 1_200
    matrix, rewards = _random_sparse(size, rng), rng.normal(size=size)
    chain, dense = rlclt.Chain.from_matrix(matrix, rewards), matrix.toarray()
    pi = np.linalg.solve((np.eye(size) - dense + 1).T, np.ones(size))
    centred = rewards - pi @ rewards
    h = np.linalg.solve(np.eye(size) - dense + pi, centred)
    assert gap(chain.stationary, pi) < 1e-9
    assert gap(rlclt.chain_martingale(chain).covariance, pi @ (centred * (2 * h - centred))) < 1e-9


@pytest.mark.parametrize("widest_cut", [0, 10**6], ids=["iterative", "direct"])
def test_a_large_nearly_reducible_chain_is_refused(widest_cut, monkeypatch):
    monkeypatch.setattr(solvers, "_WIDEST_CUT", widest_cut)
    half = _random_sparse(600, np.random.default_rng(0))
    matrix = sparse.block_diag([half, half], format="lil")
    matrix[0, 600], matrix[600, 0] = 1e-14, 3e-14
    with pytest.raises(rlclt.RlcltError, match="nearly reducible"):
        _ = rlclt.Chain.from_matrix(sparse.csr_array(matrix), np.zeros(1_200)).stationary


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(rlclt.TooLargeError, match="states"):
        rlclt.Chain.from_matrix(sparse.coo_array((10**9, 10**9)), [0])
    chain = rlclt.Chain.from_env("Taxi-v4")
    for features in ("fourier:order=1000", "random:count=1e9", "polynomial:degree=500"):
        with pytest.raises(rlclt.TooLargeError, match="features"):
            rlclt.Problem(chain, features=features)
    with pytest.raises(rlclt.TooLargeError, match="samples"):
        rlclt.Chain.from_env("Blackjack-v1", samples=10**12)
    with pytest.raises(rlclt.TooLargeError, match="replicates"):
        rlclt.simulate(rlclt.Problem(chain), [10], replicates=10**12)
