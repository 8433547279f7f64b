"""The least variance that any estimate of a target's value can have, from another policy's log.

With d the target's discounted occupancy of states and actions, and μ their frequency in the log,

    n·Var = Σ d(s, a)²/μ(s, a)·Var[r + γV(s′) | s, a] + (rows an episode)·Var[V(s₀)].

The last term is there because a log shows the start law only through its own episodes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats
from rlclt.chains import graph
from rlclt.chains.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Efficiency:
    """A target's exact values, and what a log of the behaviour policy can know of them."""

    value: float
    """From the start."""
    values: Floats
    """By state; NaN where the start does not lead."""
    occupancy: Floats
    """(states, actions): the target's expected discounted number of each."""
    frequencies: Floats
    """(states, actions): the share of a long log's rows."""
    variance: float
    """n times the least variance; infinite if the target does what the log never has."""
    untried: float
    """The discounted chance that the target comes to such an action."""


def efficiency(
    dynamics: Transitions,
    target: Floats,
    frequencies: Floats,
    start: Floats,
    gamma: float,
    episode_length: float = 0.0,
) -> Efficiency:
    """`dynamics` has probabilities given state and action; an `episode_length` of 0 takes the
    start law as known.
    """
    size, width = target.shape
    pair, going = dynamics.state * width + dynamics.action, ~dynamics.terminated
    chance = dynamics.probability * target.ravel()[pair]

    def moves(rows: np.ndarray) -> sparse.csr_array:
        rows = rows & going & (chance > 0)
        ends = (dynamics.state[rows], dynamics.next_state[rows])
        return sparse.csr_array((chance[rows], ends), shape=(size, size))

    reached = graph.reachable(moves(going), np.flatnonzero(start))
    known = np.bincount(dynamics.state, chance, size)[reached]
    if (known < 1 - 1e-6).any():
        raise RlcltError(
            "The target reaches a state or takes an action of which the chain knows nothing, so "
            "its true value is unknown. Give it an action in every state, or sample with a policy "
            "that explores more."
        )

    def solve(matrix: sparse.csr_array, right: Floats, transposed: bool) -> Floats:
        system = sparse.csc_array(
            sparse.eye_array(len(reached)) - gamma * matrix[reached][:, reached]
        )
        solved = np.zeros(size)
        try:
            solved[reached] = splu(system).solve(right[reached], "T" if transposed else "N")
        except RuntimeError:
            solved[:] = np.inf
        if transposed and not np.abs(solved).sum() < 1e10:
            raise RlcltError("The target may never finish, so at γ = 1 it has no value. Lower γ.")
        return solved

    occupancy = solve(moves(going), start, True).clip(0)[:, None] * target
    values = solve(moves(going), np.bincount(dynamics.state, chance * dynamics.reward, size), False)
    outcome = dynamics.reward + gamma * going * values[dynamics.next_state * going]
    q = np.bincount(pair, dynamics.probability * outcome, target.size)
    noise = np.bincount(pair, dynamics.probability * (outcome - q[pair]) ** 2, target.size)
    noise[noise < 1e-24 * q**2] = 0
    logged, value = frequencies > 0, float(start @ values)
    before_untried = solve(moves(logged.ravel()[pair]), start, True).clip(0)
    untried = float(before_untried @ (target * ~logged).sum(axis=1))
    variance = (occupancy[logged] ** 2 / frequencies[logged]) @ noise[logged.ravel()]
    variance += episode_length * (start @ (values - value) ** 2)
    values[np.setdiff1d(np.arange(size), reached)] = np.nan
    return Efficiency(
        value, values, occupancy, frequencies, np.inf if untried else float(variance), untried
    )
