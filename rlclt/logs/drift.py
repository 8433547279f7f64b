"""Whether a log's second half differs from its first, as in a log of training."""

import numpy as np
from scipy import linalg, special

from rlclt.base.types import Bools, Floats, Ints
from rlclt.logs import units
from rlclt.logs.log import Ending, Log
from rlclt.logs.returns import episode_returns

_CHANCE = 5e-4
"""Of a false alarm, for each of the two tests."""
_FEWEST_A_HALF = 20
_MOST_ROWS = 2**20
_SHUFFLES, _FEWEST_TO_SHUFFLE, _MOST_TO_SHUFFLE = 200, 16, 2**12


def drift(log: Log) -> str | None:
    """What changes from the first half to the second, if anything clearly does."""
    whole = log.real_starts & (log.endings != Ending.CUT_SHORT)
    returns = episode_returns(log, 1.0)[whole]
    if len(returns) >= 2 * _FEWEST_A_HALF:
        what, halves = "mean episode return", np.array_split(returns, 2)
    else:
        what, halves = "mean reward", _block_means(log)
    if halves and _means_differ(*halves):
        return f"the {what} goes from {halves[0].mean():.3g} to {halves[1].mean():.3g}"
    return _changed_outcomes(log) if log.has_states and not log.continuous else None


def _block_means(log: Log) -> list[Floats]:
    """The mean rewards of nearly independent stretches of each half."""
    if len(log) < 2 * _FEWEST_A_HALF:
        return []
    halves = []
    for rewards in np.array_split(log.reward, 2):
        cuts = units.even_cuts(len(rewards), units.MOST_BLOCKS // 2)
        sums, lengths = np.add.reduceat(rewards, cuts), np.diff(cuts, append=len(rewards))
        kept = units.longer_blocks((sums - lengths * rewards.mean())[:, None])
        if len(log.firsts) >= 8:  # an episode's rows share whatever it hides
            kept = kept[:: -(-len(kept) // (len(log.firsts) // 2))]
        halves.append(np.add.reduceat(sums, kept) / np.add.reduceat(lengths, kept))
    return halves


def _means_differ(early: Floats, late: Floats) -> bool:
    """Student's t with the halves' own variances, as Welch takes it."""
    both = np.append(early, late)
    size = np.ptp(both)
    if size <= 1e-9 * np.abs(both).max():
        return False
    parts = np.array([np.var(half / size, ddof=1) / len(half) for half in (early, late)]) + 1e-30
    freedom = parts.sum() ** 2 / (parts**2 / (np.array([len(early), len(late)]) - 1)).sum()
    score = abs(late.mean() - early.mean()) / size / np.sqrt(parts.sum())
    return bool(2 * special.stdtr(freedom, -score) < _CHANCE)


def _changed_outcomes(log: Log) -> str | None:
    rows = np.arange(0, len(log), -(-len(log) // _MOST_ROWS))
    if log.action is None or log.continuous_actions:
        what, outcome = "next states", (log.next_state[rows] + 2) * ~log.terminated[rows]
    else:
        what, outcome = "actions", log.action[rows]
    width = int(outcome.max()) + 1
    pairs, cell = np.unique(log.state[rows].astype(np.int64) * width + outcome, return_inverse=True)
    runs = min(len(log.firsts), _MOST_TO_SHUFFLE)  # of whole episodes
    run = (np.searchsorted(log.firsts, rows, side="right") - 1) * runs // len(log.firsts)
    episodic = runs >= _FEWEST_TO_SHUFFLE
    late = run >= runs / 2 if episodic else rows >= len(log) / 2
    statistic, freedom = _pearson(pairs // width, cell, late)
    if not freedom or special.chdtrc(freedom, statistic) >= _CHANCE:
        return None
    # Hidden state makes outcomes come in runs, which inflates the statistic for any split of the
    # log. Splits that interleave short stretches show by how much, and a drift leaves them alone.
    stretch = rows * 64 // len(log)
    splits = [signs[stretch] > 0 for signs in linalg.hadamard(64) if signs[0] != signs[1]][:12]
    usual, usual_freedom = np.sum([_pearson(pairs // width, cell, s) for s in splits], axis=0)
    ratio = statistic / freedom * usual_freedom / max(usual, 1e-300)
    if special.fdtrc(freedom, max(usual_freedom, 1), ratio) >= 10 * _CHANCE:
        return None
    # A few long episodes may all fall in one half. So the log's own order of episodes must also
    # give a larger statistic than any shuffled one, which independent episodes seldom do.
    rng = np.random.default_rng(0)
    for _ in range(_SHUFFLES if episodic else 0):
        if _pearson(pairs // width, cell, (rng.permutation(runs) >= runs / 2)[run])[0] >= statistic:
            return None
    return f"the {what} that follow a state change"


def _pearson(state_of_cell: Ints, cell: Ints, late: Bools) -> tuple[float, int]:
    """The statistic and degrees of freedom for each state's outcomes being alike in two parts."""
    totals, later = np.bincount(cell), np.bincount(cell, late)
    common = totals >= 10
    state = np.unique(state_of_cell[common], return_inverse=True)[1]
    totals, later = totals[common], later[common]
    share = (np.bincount(state, later) / np.bincount(state, totals))[state]
    tested = np.minimum(share, 1 - share) * totals >= 2
    gaps = (later - share * totals)[tested] ** 2 / (totals * share * (1 - share))[tested]
    return float(gaps.sum()), int(tested.sum() - len(np.unique(state[tested])))
