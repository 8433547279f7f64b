"""Cutting a log into units that are nearly independent."""

import numpy as np

from rlclt.base.types import Floats, Ints
from rlclt.logs.log import Log

_MOST_UNITS = 2_048
_FEWEST_EPISODES = 20
_MOST_BLOCKS, _FEWEST_BLOCKS = 192, 10
# Blocks this many correlation times long miss about 4% of the variance.
_CORRELATION_TIMES = 25


def first_cuts(log: Log) -> tuple[Ints, bool]:
    """Where each unit begins, and whether those are whole episodes, not blocks."""
    firsts = log.firsts
    if len(firsts) >= _FEWEST_EPISODES and (log.lasts - firsts).max() < len(log) / 4:
        return firsts[:: -(-len(firsts) // _MOST_UNITS)], True
    return even_cuts(len(log), _MOST_BLOCKS), False


def even_cuts(length: int, most: int) -> Ints:
    return np.unique(np.arange(most) * length // most)


def longer_blocks(influence: Floats) -> Ints:
    """Where to cut a sequence of blocks so that neighbours are no longer correlated.

    For blocks of b steps and a correlation time τ, neighbours have a correlation of τ/2(b − τ).
    """
    count = len(influence)
    sizes = np.sqrt((influence**2).sum(axis=0))
    scaled = influence[:, sizes > 0] / sizes[sizes > 0]
    correlations = (scaled[1:] * scaled[:-1]).sum(axis=0)
    # The slowest column decides, less what chance alone would give the largest of them.
    chance = np.sqrt(2 * np.log(max(len(correlations), 1)) / count)
    slowest = max(
        correlations.max(initial=0) - chance, correlations.mean() if len(correlations) else 0, 0
    )
    merged = max(_CORRELATION_TIMES * 2 * slowest / (1 + 2 * slowest), min(count / 64, 3), 1)
    return even_cuts(count, max(int(count / merged), min(_FEWEST_BLOCKS, count)))
