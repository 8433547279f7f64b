"""Estimates as sums over independent units, whose differences keep their correlation."""

from dataclasses import dataclass, field

import numpy as np

from rlclt.base.types import Floats
from rlclt.logs.estimates import Estimate
from rlclt.logs.means import freedom_of, hall_reaches


@dataclass(frozen=True, eq=False)
class Linearised:
    """An estimate, with each episode's first-order share of its error.

    For the mean of x over m episodes, `influence` is (x − mean)/m.

    Example:
        >>> returns = np.arange(100.0)
        >>> Linearised(returns.mean(), (returns - returns.mean()) / 100).interval().text()
        '50 [44, 55]'
    """

    value: float
    influence: Floats
    allowance: Floats = field(default_factory=lambda: np.zeros(2))
    """Downwards and upwards: room for errors that the influence does not show."""
    bound: Floats = field(default_factory=lambda: np.zeros(2))
    """Downwards and upwards: how far what the log says nothing of could move the value."""

    def __sub__(self, other: "Linearised") -> "Linearised":
        return Linearised(
            self.value - other.value,
            self.influence - other.influence,
            np.hypot(self.allowance, other.allowance[::-1]),
            self.bound + other.bound[::-1],
        )

    @property
    def sampling(self) -> Floats:
        """How far the interval reaches downwards and upwards, without the bound."""
        size = np.abs(self.influence).max()
        if not size > 1e-13 * abs(self.value):
            return self.allowance
        units, scaled = len(self.influence), self.influence / size
        squares = scaled * scaled
        total = squares.sum()
        freedom = freedom_of(squares @ squares / total**2, units)
        error = size * np.sqrt(total * units / max(units - 1, 1))
        reaches = np.array(hall_reaches(error, squares @ scaled / total**1.5, freedom))
        return np.asarray(np.hypot(reaches, self.allowance))

    def interval(self, possible: Floats | None = None) -> Estimate:
        """The 95% interval, kept within the `possible` range as far as the value is."""
        low, high = self.value + np.array([-1, 1]) * (self.sampling + self.bound)
        if possible is not None:
            rounding = 1e-9 * (high - low)
            if possible[0] - rounding <= self.value <= possible[1] + rounding:
                low, high = max(low, possible[0]), min(high, possible[1])
                low, high = min(low, self.value), max(high, self.value)
        return Estimate(self.value, float(low), float(high))
