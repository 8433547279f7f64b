"""How fast a finite chain forgets its start."""

from dataclasses import dataclass

import numpy as np

from rlclt.base import limits
from rlclt.base.errors import RlcltError
from rlclt.base.records import Record
from rlclt.sources.chain import Chain

MAX_MIXING_STATES = 600
_MOST_PRODUCTS = 20_000


@dataclass(frozen=True, eq=False)
class Mixing(Record):
    """From any state, the total variation from π after n steps is at most k1·rho^n."""

    k1: float
    rho: float
    second_eigenvalue: float
    """In modulus. `rho` is a tenth of the gap above it, where a finite k1 always exists."""


def mixing_constants(chain: Chain) -> Mixing:
    """The paper's K₁ and ρ, valid for every n.

    With D = (P − 1π)/ρ, powers are followed until one has a norm of at most 1. Norms multiply, so
    no later power is larger than the largest so far.

    Args:
        chain: An aperiodic one, of up to 600 states.

    Returns:
        K₁ and ρ: from any state, the total variation from π after n steps is at most K₁·ρⁿ.

    >>> found = mixing_constants(Chain.from_matrix([[0.75, 0.25], [0.25, 0.75]], rewards=[0, 0]))
    >>> round(found.k1, 6), round(found.rho, 6)
    (0.5, 0.55)
    """
    if chain.period > 1:
        raise RlcltError(
            f"The chain has period {chain.period}, so it never mixes. Use an aperiodic one."
        )
    limits.require_within(
        len(chain), MAX_MIXING_STATES, "states", "Use a smaller chain for K₁ and ρ."
    )
    excess = chain.matrix().toarray() - chain.stationary
    second = float(np.abs(np.linalg.eigvals(excess)).max())
    rho = second + (1 - second) / 10
    # Total variation never rises, so a slow chain need only be looked at every `stride` steps.
    stride = max(int(0.05 / max(1 - rho, 1e-16)), 1)
    if stride < 10**9:
        leap = np.linalg.matrix_power(excess / rho, stride)
        power, largest = np.eye(len(chain)) - chain.stationary, 0.0
        for done in range(_MOST_PRODUCTS):
            norm = float(np.abs(power).sum(axis=1).max())
            if done and norm <= 1:
                return Mixing(largest / 2 / rho ** (stride - 1), rho, second)
            power, largest = power @ leap, max(largest, norm)
    raise RlcltError("The chain mixes too slowly to bound in float64. Analyse its parts apart.")
