"""How well one sequence of states predicts another, for checks of a log's structure."""

import numpy as np
from scipy import special

from rlclt.base.types import Floats, Ints

OVERWHELMING = 20.0
"""A logarithm of odds that chance does not reach, however many readings are tried."""
_CONCENTRATIONS = (0.1, 1.0, 10.0, 100.0, 1e4)


def surprise(symbols: Ints, size: int, contexts: Ints | None = None) -> float:
    """−log of the chance of `symbols`, with a Dirichlet prior on each context's frequencies.

    The symbols are below `size`. Each context pays for learning its own frequencies, so contexts
    that tell nothing make the surprise larger.

    >>> turns = np.arange(40) % 2
    >>> round(surprise(turns, 2)), round(surprise(turns, 2, contexts=1 - turns))
    (28, 3)
    """
    contexts = np.zeros_like(symbols) if contexts is None else contexts
    totals = np.unique(contexts, return_counts=True)[1]
    counts = np.unique(contexts * np.int64(size) + symbols, return_counts=True)[1]
    chances = [
        (special.gammaln(counts + weight / size) - special.gammaln(weight / size)).sum()
        - (special.gammaln(totals + weight) - special.gammaln(weight)).sum()
        for weight in _CONCENTRATIONS
    ]
    return float(np.log(len(chances)) - special.logsumexp(chances))


def dependence(later: Ints, earlier: Ints, size: int) -> float:
    """The logarithm of the odds that `later` depends on `earlier`, or 0 if they are against it."""
    return max(surprise(later, size) - surprise(later, size, earlier), 0.0)


def typical_distance(points: Floats, others: Floats, every: Floats) -> float:
    """The median distance between two lists' points, in units of the spread of `every` point."""
    spread = every[:: max(len(every) // 1_000, 1)].std(axis=0)
    moves = (points - others) / np.where(spread > 0, spread, 1)
    return float(np.median(np.linalg.norm(moves, axis=1)))
