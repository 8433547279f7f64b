"""Models from a transition matrix and rewards."""

from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.types import Matrix
from rlclt.chains.model import Model, Origin
from rlclt.chains.transitions import Transitions


def model_of(matrix: Matrix, rewards: Any, start: Any = None, name: str = "the matrix") -> Model:
    """`start` is a distribution over the states, or None."""
    if not sparse.issparse(matrix):
        matrix = as_floats(matrix, "P")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise RlcltError(f"P must be square, (states, states), but has shape {matrix.shape}.")
    size = matrix.shape[0]
    limits.require_within(size, limits.MAX_STATES, "states", "Merge states.")
    entries = sparse.coo_array(matrix)
    state, next_state = entries.coords
    rewards = (
        sparse.csr_array(rewards) if sparse.issparse(rewards) else as_floats(rewards, "rewards")
    )
    if rewards.shape not in ((size,), (size, size)):
        raise RlcltError(
            f"rewards must have shape ({size},) or ({size}, {size}), not {rewards.shape}."
        )
    empty = np.setdiff1d(np.arange(size), state[entries.data != 0])
    if len(empty):
        raise RlcltError(
            f"State {empty[0]}'s probabilities sum to 0, not 1. Correct that row of P."
        )
    reward = rewards[state] if rewards.ndim == 1 else rewards[state, next_state]
    table = Transitions.of(state, next_state, reward, entries.data)
    return Model(table, np.arange(size), Origin(name), start)
