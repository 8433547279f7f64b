"""The average reward and the differential values of a task that never ends."""

import warnings

import numpy as np
from scipy import sparse

from rlclt.base.types import Floats
from rlclt.chains.transitions import Transitions
from rlclt.chains.values import solve


def differential_values(table: Transitions, ratios: Floats, anchor: int) -> Floats | None:
    """Solve Poisson's equation v = reward − r̄ + P v, with v = 0 at one state.

    Args:
        table: Transitions, none of them terminated, from every state.
        ratios: Importance weights, which turn their probabilities into the evaluated policy's.
        anchor: The state whose value is 0.

    Returns:
        r̄ and then v, or None if the policy has several closed classes and so no single r̄.

    >>> differential_values(Transitions.of([0, 1], [1, 0], reward=[1, 3]), np.ones(2), anchor=0)
    array([2., 0., 1.])
    """
    size, chances = int(table.state.max()) + 1, table.probability * ratios
    onward = sparse.csr_array((chances, (table.state, table.next_state)), shape=(size, size))
    # The anchor's column is free, since its value is known. It carries r̄.
    at_anchor = np.arange(size) == anchor
    system = (sparse.eye_array(size) - onward) @ sparse.diags_array(1.0 * ~at_anchor)
    system += sparse.csr_array(np.ones((size, 1))) @ sparse.csr_array(1.0 * at_anchor[None])
    rewards = np.bincount(table.state, chances * table.reward, size).astype(np.float64)
    with warnings.catch_warnings(action="ignore"):
        solution = solve(system, rewards)
    if not np.abs(system @ solution - rewards).max() <= 1e-8 * np.abs(rewards).max():
        return None
    return np.append(solution[anchor], np.where(at_anchor, 0, solution))
