"""What else a log says: its returns, whether its behaviour drifts, and whether features fit it."""

from dataclasses import dataclass

import numpy as np
from scipy import signal, sparse, special

from rlclt.base.normal import student
from rlclt.base.types import Floats, Ints
from rlclt.distances.calibration import critical
from rlclt.logs.estimates import Intervals
from rlclt.logs.log import Log

_DRIFT_CHANCE = 1e-3
_MOST_GROUPS = 50


def episode_returns(log: Log) -> Floats:
    """The undiscounted return of each episode that the log has to its end."""
    unfinished = (
        np.flatnonzero(~log.terminated[log.lasts]) if log.unfinished is None else log.unfinished
    )
    return np.delete(np.add.reduceat(log.reward, log.firsts), unfinished)


def mean_of(values: Floats) -> Intervals:
    count = len(values)
    if count < 2 or np.ptp(values) == 0:
        mean = values.mean() if count else np.nan
        return Intervals.around(np.array([mean]), np.zeros(1), np.array(["too little variation"]))[
            0
        ]
    reach = student(count) * values.std(ddof=1) / np.sqrt(count)
    return Intervals.around(np.array([values.mean()]), np.array([reach]), np.array([""]))[0]


def drift(log: Log) -> str | None:
    """How the log's second half differs from its first, if it clearly does."""
    returns = episode_returns(log)
    early, late = np.array_split(returns, 2)
    if len(late) >= 20 and np.ptp(returns) > 0:
        error = returns.std(ddof=1) * np.sqrt(1 / len(early) + 1 / len(late))
        if abs(late.mean() - early.mean()) > critical(2, len(returns), _DRIFT_CHANCE) * error:
            return f"the mean episode return goes from {early.mean():.3g} to {late.mean():.3g}"
    if log.continuous:
        return None
    rows = np.arange(0, len(log), -(-len(log) // 2**20))
    what = "next states" if log.action is None else "actions"
    outcome = (
        (log.next_state[rows] + 1) * ~log.terminated[rows]
        if log.action is None
        else log.action[rows]
    )
    if _homogeneity(log.state[rows], outcome, rows >= len(log) / 2) < _DRIFT_CHANCE / 2:
        return f"the {what} that follow a state change"
    return None


def _homogeneity(state: Ints, outcome: Ints, late: np.ndarray) -> float:
    """The p-value of Pearson's test that each state's outcomes are alike in both halves."""
    pairs, cell = np.unique(
        state.astype(np.int64) * (outcome.max() + 1) + outcome, return_inverse=True
    )
    owner, totals, later = pairs // (outcome.max() + 1), np.bincount(cell), np.bincount(cell, late)
    common = totals >= 10
    owner = np.unique(owner[common], return_inverse=True)[1]
    totals = totals[common]
    later = later[common]
    share = (np.bincount(owner, later) / np.bincount(owner, totals))[owner]
    tested = np.minimum(share, 1 - share) * totals >= 2
    freedom = tested.sum() - len(np.unique(owner[tested]))
    gaps = (later - share * totals)[tested] ** 2 / (totals * share * (1 - share))[tested]
    return float(special.chdtrc(freedom, gaps.sum())) if freedom > 0 else 1.0


@dataclass(frozen=True)
class MonteCarloCheck:
    """Φθ against the mean discounted return, by state or, with many states, by tenth of Φθ."""

    largest_gap: float
    standard_errors: float
    agrees: bool


def check_against_returns(log: Log, values: Floats, gamma: float, cuts: Ints) -> MonteCarloCheck:
    """`values` holds Φθ for each state. An episode that is cut short is finished with them."""
    lasts, episode = log.lasts, np.cumsum(log.begins) - 1
    known = ~log.terminated[lasts] & (log.next_state[lasts] >= 0)
    onward = signal.lfilter([1], [1, -gamma], log.reward[::-1])[::-1]
    ending = np.where(known, values[log.next_state[lasts]], 0) - np.append(onward, 0)[lasts + 1]
    returns = onward + gamma ** (lasts[episode] + 1 - np.arange(len(log))) * ending[episode]
    predicted, group = values[log.state], log.state
    if len(log.labels) > _MOST_GROUPS:
        group = np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted)
    unit = np.searchsorted(cuts, np.arange(len(log)), "right") - 1
    sums, counts = (
        sparse.coo_array((amounts, (unit, group))).toarray()
        for amounts in (returns - predicted, np.ones(len(log)))
    )
    tested = (counts > 0).sum(axis=0) >= 8
    if not tested.any():
        return MonteCarloCheck(np.nan, np.nan, True)
    sums, counts = sums[:, tested], counts[:, tested]
    gaps = sums.sum(axis=0) / counts.sum(axis=0)
    errors = np.sqrt(((sums - gaps * counts) ** 2).sum(axis=0)) / counts.sum(axis=0)
    scores = np.abs(gaps) / (errors + 1e-9 * np.abs(values).max() + 1e-300)
    worst = int(np.argmax(scores))
    agrees = scores[worst] <= critical(len(gaps), int((counts[:, worst] > 0).sum()), _DRIFT_CHANCE)
    return MonteCarloCheck(float(gaps[worst]), float(scores[worst]), bool(agrees))
