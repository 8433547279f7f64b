"""Numerical evidence for the drift condition, equation (9) of Srikant's Theorem 3."""

import itertools
from dataclasses import dataclass

import numpy as np

from rlclt.base.checks import as_seed
from rlclt.base.errors import RlcltError
from rlclt.base.types import Seed
from rlclt.paper.general_chains import GeneralChain

_VISITED, _STEPS, _DRAWS = 2_048, 500, 8_192
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class DriftEvidence:
    """E[V(X') | X = x] ≤ rate·V(x) + constant at each probed x. This is evidence, not proof."""

    rate: float
    """λ, from the quarter of the probes with the largest V, plus three standard errors."""
    constant: float
    probes: int
    largest: float
    """The largest V probed. Nothing is known beyond it."""
    reward_ratio: float
    """The largest ‖r‖³/V, which Theorem 3's second rate needs to be bounded."""

    @property
    def supported(self) -> bool:
        return self.rate < 1

    def __str__(self) -> str:
        found = (
            f"λ = {self.rate:.3g} and L = {self.constant:.3g}"
            if self.supported
            else f"no λ below 1 (the best is {self.rate:.3g})"
        )
        return (
            f"The drift condition has {found} at {self.probes} states, up to V = "
            f"{self.largest:.2g}, where ‖r‖³/V is at most {self.reward_ratio:.2g}. That is "
            "evidence, not proof."
        )


def check_drift(chain: GeneralChain, seed: Seed = 0) -> DriftEvidence:
    """Take many single steps from visited states and from the chain's own `probes`.

    Args:
        chain: One with a Lyapunov function.
        seed: For the steps.

    Returns:
        The λ and L of Srikant's equation (9) at those states, which is evidence and not proof.

    >>> import rlclt
    >>> check_drift(rlclt.queue()).supported
    True
    """
    if chain.lyapunov is None:
        raise RlcltError("The drift condition needs a Lyapunov function. Give the chain one.")
    rng = np.random.default_rng([as_seed(seed), 2])
    visited = next(itertools.islice(chain.states(_VISITED, rng), _STEPS, None))
    order = np.argsort(chain.call("lyapunov", _VISITED, visited).ravel())
    probes = visited[order[np.unique(_VISITED - np.geomspace(1, _VISITED, 64).round().astype(int))]]
    if chain.probes is not None:
        probes = np.concatenate([probes, np.reshape(chain.probes, (-1, *probes.shape[1:]))])
    here = chain.call("lyapunov", len(probes), probes).ravel()
    if here.min() < 1:
        raise RlcltError(
            f"The Lyapunov function falls to {here.min():.3g}. Add to it, so that it is at least 1."
        )
    ahead = np.empty(len(probes))
    for place, probe in enumerate(probes):
        following = chain.call("step", _DRAWS, np.repeat(probe[None], _DRAWS, axis=0), rng)
        values = chain.call("lyapunov", _DRAWS, following)
        ahead[place] = values.mean() + _STANDARD_ERRORS * values.std() / np.sqrt(_DRAWS)
    rate = float((ahead / here)[here >= np.quantile(here, 0.75)].max())
    sizes = np.linalg.norm(
        chain.call("reward", len(probes), probes).reshape(len(probes), -1), axis=1
    )
    constant = max(float((ahead - rate * here).max()), 0.0)
    return DriftEvidence(
        rate, constant, len(probes), float(here.max()), float((sizes**3 / here).max())
    )
