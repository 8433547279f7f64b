"""Cutting a log into units that are nearly independent: runs of episodes, or blocks of rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from rlclt.base.types import Array, Floats, Ints, Sparse
from rlclt.logs.log import Log

CHUNK = 2**19
"""The rows to work on at once, which bounds the memory of what is kept for each row."""

MOST_BLOCKS, _FEWEST_BLOCKS = 192, 10
# Blocks this many correlation times long miss about 4% of the variance.
_CORRELATION_TIMES = 25


def episode_cuts(log: Log, fewest: int, most: int) -> Ints | None:
    """Where each of at most `most` runs of episodes begins; None if too few carry the log."""
    firsts = log.firsts
    if len(firsts) < fewest or (log.lasts - firsts).max() >= len(log) / 4:
        return None
    return firsts[:: -(-len(firsts) // most)]


def even_cuts(length: int, most: int) -> Ints:
    return np.unique(np.arange(most) * length // most)


def unit_of_rows(cuts: Ints, rows: int) -> Ints:
    return np.repeat(np.arange(len(cuts), dtype=np.int32), np.diff(cuts, append=rows))


def chunks(rows: int, size: int | None = None) -> list[slice]:
    size = size or CHUNK
    return [slice(first, min(first + size, rows)) for first in range(0, rows, size)]


def totals(group: Ints, amounts: Callable[[slice], Array] | None, size: int) -> Floats:
    """The sum of amounts(rows), or the number of rows, in each group."""
    parts = (
        np.bincount(group[r], amounts(r) if amounts else None, size) for r in chunks(len(group))
    )
    return np.asarray(sum(parts), dtype=np.float64)


def sums_by_unit(
    unit: Ints, column: Ints, amounts: Callable[[slice], Array], shape: tuple[int, int]
) -> Sparse:
    """The (units, columns) sums of amounts(rows), each in its row's unit and column."""
    total = None
    for rows in chunks(len(unit)):
        part = sparse.csr_array((amounts(rows), (unit[rows], column[rows])), shape, np.float64)
        total = part if total is None else total + part
    return sparse.csr_array(shape) if total is None else total


def longer_blocks(influence: Floats) -> Ints:
    """Where to cut a sequence of blocks so that neighbours are no longer correlated.

    For blocks of b steps and a correlation time τ, neighbours have a correlation of τ/2(b − τ).
    """
    count, largest = len(influence), np.abs(influence).max(axis=0)
    scaled = influence[:, largest > 0] / largest[largest > 0]
    scaled /= np.sqrt((scaled**2).sum(axis=0))
    correlations = (scaled[1:] * scaled[:-1]).sum(axis=0)
    # The slowest column decides, less what chance alone would give the largest of them.
    chance = np.sqrt(2 * np.log(max(len(correlations), 1)) / count)
    slowest = max(
        correlations.max(initial=0) - chance, correlations.mean() if len(correlations) else 0, 0
    )
    merged = max(_CORRELATION_TIMES * 2 * slowest / (1 + 2 * slowest), min(count / 64, 3), 1)
    return even_cuts(count, max(int(count / merged), min(_FEWEST_BLOCKS, count)))
