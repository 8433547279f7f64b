"""Whether rewards have a tail so heavy that their variance is infinite, or as good as."""

import numpy as np
from scipy import special

from rlclt.base.types import Floats

HEAVY = 0.5
"""A generalised Pareto tail has a finite variance only below this shape."""

_FEWEST_DISTINCT = 15
# The largest of a Pareto(1.5) sample is less than this multiple of the tenth once in 1,000 times.
_LEAST_SPREAD = 1.5


def tail_length(count: int) -> int:
    """How many of `count` values make up a tail (Vehtari et al., 2024)."""
    return int(min(count / 5, 3 * np.sqrt(count)))


def pareto_k(values: Floats) -> float:
    """The shape k̂ of the heavier tail; NaN if neither has enough distinct values to tell.

    >>> round(pareto_k(np.random.default_rng(0).pareto(1.5, 100_000)), 1)
    0.7
    """
    size = tail_length(len(values))
    if size < _FEWEST_DISTINCT:
        return np.nan
    ends = np.partition(values, [size, len(values) - size - 1])
    return float(np.fmax(shape_of(-ends[: size + 1]), shape_of(ends[-size - 1 :])))


def shape_of(largest: Floats) -> float:
    """Zhang and Stephens' estimate (2009), from the largest values, whose least is the cutoff.

    A tail whose ten largest values are alike ends in a bump, such as a prize at the end of an
    episode. It is bounded, whatever shape the fit finds, so its shape is at most 0.
    """
    excess = np.sort(largest) - largest.min()
    excess = excess[excess > 0]
    if len(np.unique(excess)) < _FEWEST_DISTINCT:
        return np.nan
    excess, count = excess / excess[-1], len(excess)
    places = np.arange(1, 31 + int(np.sqrt(count)))
    quartile = excess[int(count / 4 + 0.5) - 1]
    rates = 1 + (1 - np.sqrt(len(places) / (places - 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    likelihood = count * (np.log(-rates / shapes) - shapes - 1)
    shape = float(np.log1p(-(rates @ special.softmax(likelihood)) * excess).mean())
    return shape if excess[-10] < 1 / _LEAST_SPREAD else min(shape, 0.0)


def tail_shape(rewards: Floats, returns: Floats, gamma: float) -> float:
    """The k̂ by which a log is judged, from its rewards and its episodes' returns."""
    return deciding_shape(pareto_k(rewards), pareto_k(returns), len(returns), gamma)


def deciding_shape(of_rewards: float, of_returns: float, episodes: int, gamma: float) -> float:
    """Which of the two shapes counts.

    Rewards that shrink along each episode span many scales, and can pass for a heavy tail. So
    returns that are clearly light overrule them. At γ = 1 long episodes can make a tail too.
    """
    if episodes >= 100 and of_returns < HEAVY / 2:
        return of_returns if of_rewards > HEAVY else float(np.fmax(of_rewards, of_returns))
    return float(np.fmax(of_rewards, of_returns)) if gamma == 1 else of_rewards
