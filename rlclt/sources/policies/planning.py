"""Optimal action values from known dynamics."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from rlclt.base.types import Floats, Ints
from rlclt.chains.transitions import Transitions

# Without any discount, a policy that loops for ever would tie with one that finishes.
_LONGEST_DISCOUNT = 1 - 1e-7
_DIRECT_STATES = 3_000


def greedy_actions(q: Floats) -> Ints:
    """The best action of each row. Ties, to within rounding, go to the lowest action."""
    best = q.max(axis=1, keepdims=True)
    return np.asarray(np.argmax(q >= best - 1e-12 * np.abs(best), axis=1))


def optimal_q(dynamics: Transitions, shape: tuple[int, int], gamma: float) -> Floats:
    """Q* by policy iteration, or by value iteration where an exact solve would be too slow."""
    n_states, n_actions = shape
    pair = dynamics.state * n_actions + dynamics.action
    reward = np.bincount(pair, dynamics.probability * dynamics.reward, n_states * n_actions)
    # In a sampled model an action may never have been tried, and is then never chosen.
    tried = np.bincount(pair, minlength=len(reward)).reshape(shape) > 0
    reward[(~tried & tried.any(axis=1, keepdims=True)).ravel()] = -np.inf
    going = ~dynamics.terminated
    onward = min(gamma, _LONGEST_DISCOUNT) * sparse.csr_array(
        (dynamics.probability[going], (pair[going], dynamics.next_state[going])),
        shape=(n_states * n_actions, n_states),
    )
    values = np.zeros(n_states)
    while True:
        q = (reward + onward @ values).reshape(shape)
        improved = q.max(axis=1)
        if np.abs(improved - values).max() <= 1e-13 * np.abs(improved).max():
            return np.asarray(q)
        if n_states <= _DIRECT_STATES:
            chosen = np.arange(n_states) * n_actions + q.argmax(axis=1)
            system = sparse.csc_array(sparse.eye_array(n_states) - onward[chosen])
            improved = np.atleast_1d(spsolve(system, reward[chosen]))
            if np.array_equal(improved, values):
                return np.asarray(q)
        values = improved
