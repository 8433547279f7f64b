"""Episodes that repeat a seed, and so may repeat their luck."""

import numpy as np
import pandas as pd
from scipy import special

from rlclt.base.types import Array, Floats, Ints
from rlclt.logs.means import ROUNDING

_CHANCE = 0.01
"""Of taking independent episodes for dependent ones."""
_HARMLESS = 0.1
"""The share by which the variance of a mean may be understated."""


def seed_groups(seeds: Array) -> Ints:
    """A number for each distinct seed, from 0. An episode with no seed has its own."""
    group = pd.factorize(seeds)[0]
    missing = group < 0
    group[missing] = group.max(initial=-1) + 1 + np.arange(missing.sum())
    return np.asarray(group)


def share_luck(seeds: Array, returns: Floats) -> bool:
    """Whether returns of one seed are more alike than others, by an analysis of variance.

    A seed may also name a whole run, whose episodes are independent. Only the returns can tell.

    >>> seeds = np.arange(12) % 3
    >>> share_luck(seeds, seeds * 1.0), share_luck(seeds, np.arange(12) // 3 * 1.0)
    (True, False)
    """
    group = seed_groups(seeds)
    sizes = np.bincount(group)
    count, groups = len(group), len(sizes)
    if groups == count:
        return False
    # Were the episodes of a seed copies, the mean's variance would be understated by this share.
    repeats = sizes @ sizes / count - 1
    spread = np.ptp(returns)
    if spread <= ROUNDING * np.abs(returns).max():
        return bool(repeats > _HARMLESS)
    if groups == 1:
        return False
    scaled = (returns - returns.mean()) / spread
    means = np.bincount(group, scaled) / sizes
    between = sizes @ means**2 / (groups - 1)
    within = max(((scaled - means[group]) ** 2).sum() / (count - groups), 1e-30)
    correlation = 1 - within / scaled.var(ddof=1)
    clear = special.fdtrc(groups - 1, count - groups, between / within) < _CHANCE
    return bool(clear and repeats * correlation > _HARMLESS)
