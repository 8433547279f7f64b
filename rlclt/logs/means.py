"""The interval for a mean of independent numbers, corrected for their skew."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.unseen import with_unseen

FEWEST_EPISODES = 10
ROUNDING = 1e-11
"""Numbers that differ by less than this share of their size count as equal."""


def hall_reaches(
    error: ArrayLike, skew: ArrayLike, freedom: ArrayLike, level: float = LEVEL
) -> tuple[Floats, Floats]:
    """How far below and above a mean its interval reaches, by Hall's transformation (1992).

    With ψ each independent unit's share of the mean's error, `error` is √Σψ² and `skew` is
    Σψ³/error³. For the studentised mean t, t + skew·t²/3 + skew²·t³/27 + skew/6 has no skew left,
    and so is given Student's quantiles.

    >>> [round(float(reach), 2) for reach in hall_reaches(1.0, 0.2, 1e9)]
    [1.72, 2.34]
    """
    quantile, skew = special.stdtrit(freedom, (1 + level) / 2), np.asarray(skew)

    def inverse(x: Floats) -> Floats:
        # 3·(root − 1)/skew, in a form that holds at a skew of zero too.
        root = np.cbrt(1 + skew * (x - skew / 6))
        return np.asarray(3 * (x - skew / 6) / (root**2 + root + 1))

    return np.multiply(error, inverse(quantile)), np.multiply(error, -inverse(-quantile))


def freedom_of(concentration: ArrayLike, units: ArrayLike) -> Floats:
    """Student's degrees of freedom, which are few where a few units carry the variance.

    `concentration` is Σψ⁴/(Σψ²)². Satterthwaite's rule gives about twice its reciprocal.
    """
    by_shape = np.maximum(2 / np.maximum(concentration, 1e-300), 4)
    return np.asarray(np.minimum(by_shape, np.maximum(np.asarray(units) - 1, 1)))


@dataclass(frozen=True)
class Moments:
    """All that the interval needs of a sample, so that a stream can keep it too."""

    count: int
    mean: float
    deviation: float
    """With the divisor `count`."""
    skewness: float
    kurtosis: float
    least: float
    greatest: float

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        if not len(values):
            return cls(0, np.nan, 0.0, 0.0, 0.0, np.nan, np.nan)
        least, greatest, mean = float(values.min()), float(values.max()), float(values.mean())
        if least == greatest:
            return cls(len(values), least, 0.0, 0.0, 0.0, least, greatest)
        scaled = values - mean
        scaled /= greatest - least  # so that the powers neither underflow nor overflow
        squares = scaled * scaled
        second, third = squares.mean(), squares @ scaled / len(values)
        deviation = float(np.sqrt(second) * (greatest - least))
        shape = float(third / second**1.5), float(squares @ squares / len(values) / second**2)
        return cls(len(values), mean, deviation, *shape, least, greatest)

    @property
    def error(self) -> float:
        """The mean's standard error."""
        return float(self.deviation / np.sqrt(max(self.count - 1, 1)))

    @property
    def reason(self) -> Reason:
        if self.count < FEWEST_EPISODES:
            return Reason.FEW_EPISODES
        constant = self.greatest - self.least <= ROUNDING * abs(self.mean)
        return Reason.NO_VARIATION if constant else Reason.NONE

    def reaches(self, level: float = LEVEL) -> tuple[float, float]:
        """Hall's, with room for one more value like the most extreme on each side."""
        freedom = freedom_of(self.kurtosis / self.count, self.count)
        below, above = hall_reaches(self.error, self.skewness / np.sqrt(self.count), freedom, level)
        return (
            float(with_unseen(below, (self.mean - self.least) / (self.count + 1), level)),
            float(with_unseen(above, (self.greatest - self.mean) / (self.count + 1), level)),
        )

    def interval(self, level: float = LEVEL) -> Estimate:
        if self.reason:
            return Estimate.withheld(self.reason, self.mean)
        below, above = self.reaches(level)
        return Estimate(self.mean, self.mean - below, self.mean + above)


def mean_interval(values: Floats, level: float = LEVEL) -> Estimate:
    """The mean of independent values, such as episodes' returns.

    >>> mean_interval(np.repeat([0.0, 1.0], [980, 20])).text()
    '0.020 [0.012, 0.031]'
    """
    return Moments.of(values).interval(level)
