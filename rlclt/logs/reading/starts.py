"""Which pieces of a log begin where the environment was reset."""

import numpy as np

from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.ends import Ends
from rlclt.logs.reading.rows import Rows, lengths_of


def real_starts(rows: Rows, ends: Ends) -> Bools:
    """For each piece. One that is marked truncated before a false start is cut short instead."""
    lasts, lengths = lengths_of(ends.all)
    firsts, unbounded = lasts - lengths + 1, ~rows.boundaries[lasts]
    # Our advice is to mark the row before a gap as truncated, and so an early one may be a gap.
    early = rows.truncated[lasts] & ~rows.terminated[lasts] & (lengths < lengths.max()) & unbounded
    if rows.first is not None:
        real = rows.first[firsts]
    elif rows.step is not None and _counts_within_episodes(rows, rows.step, ends):
        real = rows.step[firsts] == rows.step.min()
    elif ends.shuffled:
        real = np.zeros(len(firsts), dtype=bool)
    else:
        after_gap, after_early = np.roll(ends.gaps[lasts], 1), np.roll(early, 1)
        sure = ~after_gap & ~after_early
        real = sure | (after_early & _like_the_starts(rows, firsts[after_early], firsts[sure]))
        if rows.discrete and (rows.state[firsts] == rows.state[0]).all():
            real[:] = True
    rows.truncated[lasts[early & ~np.roll(real, -1)]] = False
    if not real.all() and not ends.shuffled:
        rows.notices.append(
            f"{(~real).sum():,} of the log's {len(real):,} pieces begin midway in an episode, or "
            "may do, and do not count as starts."
        )
    return np.asarray(real)


def _counts_within_episodes(rows: Rows, step: np.ndarray, ends: Ends) -> bool:
    """Whether the steps count from each episode's start, and not through the whole run."""
    if ends.shuffled:
        return len(np.unique(step)) <= len(step) / 2 and rows.stream is None
    whole = np.flatnonzero((rows.terminated | rows.boundaries) & ~rows.stream_ends)
    whole = whole if len(whole) else np.flatnonzero(ends.all & ~rows.stream_ends)
    return bool(len(whole) and np.mean(step[whole + 1] <= step[whole]) > 0.5)


def _like_the_starts(rows: Rows, doubtful: Ints, sure: Ints) -> bool:
    """Starts that were seen just once tell how often a real one is new (Good and Turing)."""
    if not rows.discrete or not len(doubtful):
        return True
    counts = np.bincount(rows.state[sure], minlength=len(rows.labels))
    expected = np.count_nonzero(counts == 1) / len(sure) * len(doubtful)
    return bool(np.count_nonzero(counts[rows.state[doubtful]] == 0) <= expected + 3 * expected**0.5)
