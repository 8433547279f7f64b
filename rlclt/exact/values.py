"""The policy's true values, beside which Φθ* is an approximation."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from rlclt.base.types import Floats
from rlclt.problems.problem import Problem

_DIRECT_STATES = 2_000


def true_values(problem: Problem) -> Floats | None:
    """v = r + γ P v for the evaluated policy; None without one, or if the solve fails."""
    if problem.gamma is None:
        return None
    chain, table = problem.chain, problem.chain.transitions
    chances = table.probability * (1 if problem.ratios is None else problem.ratios)
    going = ~table.terminated
    entries = (problem.gamma * chances[going], (table.state[going], table.next_state[going]))
    system = sparse.eye_array(len(chain)) - sparse.csr_array(entries, shape=(len(chain),) * 2)
    reward = np.bincount(table.state, chances * table.reward, len(chain))
    if len(chain) <= _DIRECT_STATES:
        values = np.atleast_1d(spsolve(sparse.csc_array(system), reward))
    else:
        values = bicgstab(system, reward, rtol=1e-11, maxiter=5_000)[0]
    solved = np.abs(system @ values - reward).max() <= 1e-8 * max(np.abs(reward).max(), 1e-300)
    return values if solved else None
