"""Problems, and independent answers to test against."""

import json
from pathlib import Path

import numpy as np

import rlclt

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
REFERENCE = json.loads((HERE / "reference.json").read_text())
THREE = REFERENCE["three_states_two_features"]

SCHEDULES = [
    "auto",
    "polynomial:scale=0.5",
    "constant:step=0.1",
    "harmonic",
    "piecewise:step=0.3,first=20,growth=2.5",
]
SCHEMES = [
    "uniform",
    "tail:fraction=0.3",
    "burn-in:steps=25",
    "polynomial:power=2",
    "exponential:decay=0.9",
    "last",
]


def three_states(features=THREE["features"], **options):
    chain = rlclt.Chain.from_matrix(THREE["P"], THREE["rewards"])
    return rlclt.Problem(chain, gamma=0.5, features=features, **options)


def frozen_lake(gamma=0.9, **options):
    return rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1"), gamma, **options)


def random_problem(seed, states=5, dimension=3, **options):
    rng = np.random.default_rng(seed)
    matrix = rng.dirichlet(np.full(states, 0.7), states)
    chain = rlclt.Chain.from_matrix(matrix, rng.normal(size=(states, states)))
    features = rng.normal(size=(states, dimension)) / np.sqrt(2 * dimension)
    return rlclt.Problem(chain, 0.6, features, **options)


def slow_chain():
    """Two pairs of states that rarely swap, with one feature: its noise is correlated."""
    matrix = np.kron([[0.98, 0.02], [0.02, 0.98]], np.full((2, 2), 0.5))
    chain = rlclt.Chain.from_matrix(matrix, [1, 2, -1, 0])
    return rlclt.Problem(chain, 0.5, [[1.0], [0.8], [1.0], [1.2]])


def gap(found, expected):
    """The largest difference, relative to the expected array's largest entry."""
    return np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()


def plain_loop(problem, rows, sizes, theta0=0.0):
    """θ_1 … θ_n of TD(0), from the textbook update."""
    phi = problem.features
    phi = phi.toarray() if hasattr(phi, "toarray") else phi
    steps, theta, path = problem.chain.transitions[rows], np.zeros(phi.shape[1]) + theta0, []
    for k, size in enumerate(sizes):
        here = phi[steps.state[k]]
        onward = 0.0 if steps.terminated[k] else phi[steps.next_state[k]] @ theta
        theta = theta + size * (steps.reward[k] + problem.gamma * onward - here @ theta) * here
        path.append(theta)
    return np.array(path)


def moments_z(estimates, mean, covariance):
    """The largest gap of a sample's mean or covariance from the given ones, in standard errors."""
    centred = estimates - mean
    products = (centred[:, :, None] * centred[:, None, :] - covariance).reshape(len(centred), -1)
    draws = np.hstack([centred, products])
    return np.abs(draws.mean(axis=0) / draws.std(axis=0)).max() * np.sqrt(len(draws))
