"""The policy's true values, beside which Φθ* is an approximation."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from rlclt.base.types import Floats
from rlclt.problems.problem import Problem

_DIRECT_STATES = 2_000


def true_values(problem: Problem) -> Floats | None:
    """v = r + γ P v for the evaluated policy; None without one, or if the solve fails."""
    if (own := problem.quantities.truth) is not None:
        return own()
    if problem.evaluation is None or problem.gamma is None or not problem.of_states:
        return None
    table, size = problem.evaluation.observed.transitions, len(problem.labels)
    chances = table.probability * (1 if problem.ratios is None else problem.ratios)
    going = ~table.terminated
    entries = (problem.gamma * chances[going], (table.state[going], table.next_state[going]))
    system = sparse.eye_array(size) - sparse.csr_array(entries, shape=(size, size))
    reward = np.bincount(table.state, chances * table.reward, size)
    if size <= _DIRECT_STATES:
        values = np.atleast_1d(spsolve(sparse.csc_array(system), reward))
    else:
        values = bicgstab(system, reward, rtol=1e-11, maxiter=5_000)[0]
    solved = np.abs(system @ values - reward).max() <= 1e-8 * max(np.abs(reward).max(), 1e-300)
    return values if solved else None
