"""One return for each episode, with bounds where the log cuts an episode off."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from rlclt.base.normal import LEVEL
from rlclt.base.types import Array, Floats
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.guarantees import guaranteed_high, guaranteed_low
from rlclt.logs.means import FEWEST_EPISODES, Moments
from rlclt.logs.seeds import seed_groups


class Tail(StrEnum):
    """How a value allows for what would have followed a time limit."""

    NONE = "none"
    BOUND = "bound"
    """By the least and the most that it could be worth."""
    MODEL = "model"
    """By the model's value of the last state, with the model's error."""


def _no_model(level: float) -> tuple[float, float]:
    return 0.0, 0.0


@dataclass(frozen=True, eq=False)
class ReturnSample:
    """Independent numbers whose mean estimates a policy's value."""

    likeliest: Floats
    """With the best guess at what is cut off."""
    lowest: Floats
    highest: Floats
    seeds: Array | None = None
    tail: Tail = Tail.NONE
    model_reaches: Callable[[float], tuple[float, float]] = _no_model
    """From a level to how far the model's error reaches below and above."""
    support: tuple[float, float] | None = None
    """Where every return is known to lie. With it, the interval is guaranteed."""
    withheld: Reason = Reason.NONE

    @functools.cached_property
    def moments(self) -> Moments:
        return Moments.of(self.likeliest)

    @functools.cached_property
    def ends(self) -> tuple[Moments, Moments]:
        if self.lowest is self.highest:
            return self.moments, self.moments
        return Moments.of(self.lowest), Moments.of(self.highest)

    @property
    def reason(self) -> Reason:
        return self.withheld or (Reason.NONE if self.support else self.moments.reason)

    @property
    def slack(self) -> float:
        """The half-width that no number of episodes would remove."""
        return (self.ends[1].mean - self.ends[0].mean) / 2

    def by_seed(self) -> "ReturnSample":
        """With one number for each seed: the mean of its episodes."""
        if self.seeds is None:
            return self
        group = seed_groups(self.seeds)
        _, firsts, sizes = np.unique(group, return_index=True, return_counts=True)
        few = len(sizes) < FEWEST_EPISODES and not self.support
        return dataclasses.replace(
            self,
            likeliest=np.bincount(group, self.likeliest) / sizes,
            lowest=np.bincount(group, self.lowest) / sizes,
            highest=np.bincount(group, self.highest) / sizes,
            seeds=self.seeds[firsts],
            withheld=self.withheld or (Reason.REPEATED_SEEDS if few else Reason.NONE),
        )

    def interval(self, level: float = LEVEL) -> Estimate:
        value = self.moments.mean
        if self.reason:
            return Estimate.withheld(self.reason, value)
        if self.support:
            low = guaranteed_low(self.lowest, self.support, level)
            high = guaranteed_high(self.highest, self.support, level)
            return Estimate(float(np.clip(value, low, high)), low, high)
        return bounded_interval(value, *self.ends, level, self.model_reaches(level))


def bounded_interval(
    value: float,
    lowest: Moments,
    highest: Moments,
    level: float = LEVEL,
    more: tuple[float, float] = (0.0, 0.0),
) -> Estimate:
    """From the lower end for the lowest returns to the upper end for the highest, and `more`.

    A model's error is correlated with that of the returns that it was fitted to, so it is added
    in full.
    """
    low = lowest.mean - lowest.reaches(level)[0] - more[0]
    return Estimate(value, low, highest.mean + highest.reaches(level)[1] + more[1])
