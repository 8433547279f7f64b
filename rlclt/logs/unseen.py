"""Room in an interval for outcomes that the log has not seen.

A standard error knows only what happened. After N visits, an outcome with a chance of 1/N is
often still missing, and no count of what was seen can tell. So each interval allows for one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats, Matrix


def with_unseen(reach: ArrayLike, unseen: ArrayLike, level: float = LEVEL) -> Floats:
    """hypot(reach, 2·unseen) at 95%, where one more extreme outcome would add `unseen`.

    The chance that k expected events all fail to occur is e^−k, so the factor grows with the
    logarithm of the chance that the interval may miss.

    >>> float(with_unseen(3.0, 2.0))
    5.0
    """
    factor = 2 * np.log((1 - level) / 2) / np.log((1 - LEVEL) / 2)
    return np.asarray(np.hypot(reach, factor * np.asarray(unseen)))


def unseen_effects(
    occupancy: Floats, values: Floats, visits: Floats, targets: tuple[float, float]
) -> tuple[Floats, Floats]:
    """How far down, and how far up, one more extreme transition could move each row's value.

    `occupancy` is (rows, states): the rows times (I − γP̂)⁻¹. `targets` are the least and the
    greatest r + γV(s′) seen, or a termination's 0. Upwards, the effect is
    max_s occupancy(s)·(greatest − V(s))/(N(s) + 1). States may be (state, action) pairs.
    """
    to_least, to_greatest = (occupancy * ((target - values) / (visits + 1)) for target in targets)
    down = -np.minimum(to_least, to_greatest).min(axis=1, initial=0)
    return down, np.maximum(to_least, to_greatest).max(axis=1, initial=0)


@dataclass(frozen=True, eq=False)
class Allowance:
    """What a tabular model's intervals add for the transitions and states that it has not seen.

    Its arrays are over the states that were left.
    """

    occupancy: Floats
    """(I − γP̂)⁻¹: the discounted visits to each column's state, from each row's."""
    values: Floats
    visits: Floats
    targets: tuple[float, float]
    """The least and the greatest r + γV(s′) seen, or a termination's 0."""
    leaks: Floats
    """γ times the chance that the next state is one that was never left."""
    largest: float
    """The most that such a state could be worth, with either sign."""

    def widened(
        self, rows: Matrix, unknown: Floats, reach: Floats, level: float
    ) -> tuple[Floats, Floats]:
        """How far below and above their values the intervals for `rows` reach.

        `unknown` is the weight that each row itself puts on states that were never left.
        """
        occupancy = np.asarray(rows @ self.occupancy)
        down, up = unseen_effects(occupancy, self.values, self.visits, self.targets)
        # The model gave those states the mean value. Their error is a bias, so it adds in full.
        error = self.largest + abs(self.values @ self.visits / self.visits.sum())
        bias = (np.abs(occupancy) @ self.leaks + unknown) * error
        return with_unseen(reach, down, level) + bias, with_unseen(reach, up, level) + bias


def largest_value(bounds: tuple[Floats, Floats], targets: tuple[float, float]) -> float:
    """From the rewards' bounds on a value or, where γ = 1 leaves none, twice the largest target."""
    by_rewards = float(np.abs(bounds).max())
    return by_rewards if np.isfinite(by_rewards) else 2 * max(-targets[0], targets[1])
