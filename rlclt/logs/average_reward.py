"""The reward a step, in the long run."""

import numpy as np

from rlclt.base.normal import LEVEL
from rlclt.base.types import Bools, Floats
from rlclt.logs import units
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.log import Log
from rlclt.logs.means import FEWEST_EPISODES, Moments, mean_interval
from rlclt.logs.returns import clock_of, lengths_of

_MOST_UNITS = 2**14
_FEWEST_ROWS = 20
_MANY_PIECES = 20
# Blocks are cut from a few pieces of a continuing task only if the pieces are this long.
_LONG_PIECE = 1_000


def average_reward(log: Log, level: float = LEVEL) -> Estimate:
    """The log's mean reward, with an interval from its episodes or from blocks of its rows.

    If a task never terminates and time limits keep restarting it, its first steps weigh too much.
    The interval is then stretched over what the episodes' second halves earn, and is withheld
    if those are still changing.
    """
    mean = float(log.reward.mean())
    if np.count_nonzero(~log.real_starts) >= _MANY_PIECES:  # rows that once were neighbours
        return Estimate.withheld(Reason.NO_STARTS, mean)
    if len(log) < _FEWEST_ROWS:
        return Estimate.withheld(Reason.SHORT_LOG, mean)
    episodes = units.episode_cuts(log, FEWEST_EPISODES, _MOST_UNITS)
    restarted = len(log.firsts) > 1 and not log.terminated.any()
    if episodes is None and restarted and len(log) < _LONG_PIECE * len(log.firsts):
        return Estimate.withheld(Reason.FEW_EPISODES, mean)
    cuts = units.even_cuts(len(log), units.MOST_BLOCKS) if episodes is None else episodes

    def shares(rows: Bools) -> Floats:
        """One number for each unit, whose mean is the mean reward of `rows`, with its error."""
        counts = np.add.reduceat(rows, cuts, dtype=np.float64)
        sums = np.add.reduceat(log.reward * rows, cuts)
        ratio = sums.sum() / counts.sum()
        errors = (sums - ratio * counts) / counts.sum()
        if episodes is None:
            errors = np.add.reduceat(errors, units.longer_blocks(errors[:, None]))
        return np.asarray(ratio + len(errors) * errors)

    found = mean_interval(shares(np.ones(len(log), dtype=bool)), level)
    if found.reason or episodes is None or not restarted:
        return found
    clock, length = clock_of(log), int(np.median(lengths_of(log)))
    if length < 4:
        return Estimate.withheld(Reason.UNSETTLED, mean)
    late, last = clock >= length // 2, clock >= length - length // 4
    change = Moments.of(shares(last) - shares(late & ~last))
    if abs(change.mean) > max(3 * change.error, 0.1 * found.reach):
        return Estimate.withheld(Reason.UNSETTLED, mean)
    settled = Moments.of(shares(late))
    below, above = settled.reaches(level)
    return Estimate(
        mean, min(found.low, settled.mean - below), max(found.high, settled.mean + above)
    )
