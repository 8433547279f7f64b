"""Q* over the pairs that are tried, with its action gaps and its ties."""

from dataclasses import dataclass

import numpy as np

from rlclt.base.errors import RlcltError, UnstableError
from rlclt.base.types import Floats, Ints
from rlclt.problems.control.pairs import Pairs

# The relative error in the rewards and the probabilities that is put down to rounding.
_ROUNDING = 16 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Optimum:
    """The solution of Bellman's equation Q = r + γ P max Q."""

    q: Floats
    best: Ints
    """Each state's best pair: that of the lowest action, among ties."""
    gaps: Floats
    """V*(s) − Q*(s, a) for each pair. It is exactly 0 for every optimal action."""


def optimum_of(pairs: Pairs, gamma: float) -> Optimum:
    """Policy iteration. Two actions tie only if the rounding of their own values explains the gap.

    So the values of states far from any reward, however tiny, are still told apart.
    """
    rewards = pairs.expected(pairs.transitions.reward)
    chosen = pairs.greedy(rewards) if gamma < 1 else _shortest_way_out(pairs)
    while True:
        policy = pairs.choosing(chosen)
        q = pairs.values(policy, gamma, rewards)
        doubt = rounding_of(pairs, policy, gamma)
        if not np.isfinite(doubt).all():
            raise RlcltError("Q* overflows float64. Rescale the rewards.")
        held = chosen[pairs.state]
        gaps = np.where(np.abs(q[held] - q) <= doubt[held] + doubt, 0.0, q[held] - q)
        if gamma == 1 and pairs.can_stay(gaps <= 0):
            raise UnstableError(
                "With gamma = 1 a best policy here can go on for ever without ending its "
                "episode, so Bellman's equation has no single solution. Lower gamma."
            )
        if gaps.min() >= 0:
            return Optimum(q, pairs.greedy(-gaps), gaps)
        better = pairs.greedy(-gaps)
        chosen = np.where(gaps[better] < 0, better, chosen)


def rounding_of(pairs: Pairs, policy: Floats, gamma: float) -> Floats:
    """How far rounding may have moved each of a policy's action values."""
    sizes = pairs.values(policy, gamma, pairs.expected(np.abs(pairs.transitions.reward)))
    # Each backup rounds by a share of what it adds up, and later backups pass that on.
    return pairs.values(policy, gamma, _ROUNDING * sizes)


def _shortest_way_out(pairs: Pairs) -> Ints:
    """A policy under which every episode ends."""
    chosen = np.full(pairs.states, -1)
    leads_out = pairs.may_end
    while (chosen < 0).any():
        new = np.flatnonzero(leads_out & (chosen < 0)[pairs.state])
        chosen[pairs.state[new]] = new
        leads_out = pairs.onward @ (chosen >= 0) > 0
    return chosen
