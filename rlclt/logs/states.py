"""Each state's value: from the model where the log bears it out, and otherwise from returns."""

import functools
from enum import StrEnum
from typing import Protocol

import numpy as np
from scipy import sparse, spatial

from rlclt.base.normal import LEVEL
from rlclt.base.sparse import one_hot
from rlclt.base.types import Floats, Sparse
from rlclt.logs.estimates import Intervals, Reason
from rlclt.logs.fits import Fit
from rlclt.logs.groups import GroupMeans, ReturnUnits
from rlclt.logs.log import Ending, Log
from rlclt.logs.model import Model
from rlclt.logs.returns import RewardRange, discounts, lengths_of, steps_left, sums_onward
from rlclt.logs.start import are_few

# Near the end of an unfinished episode, a return that lacks more than this weight is left out.
_INCOMPLETE = 1e-3
_FEWEST_TO_STRETCH = 3
_LEAST_SHOWN = 0.01
_MOST_SEARCHED, _NEAREST_SHARE, _FEWEST_NEAREST = 2**16, 0.02, 100


class Basis(StrEnum):
    """What the states' intervals rest on."""

    MODEL = "model"
    """The Markov model, which the log's own returns do not contradict."""
    BOTH = "model and returns"
    """The model's interval, stretched to hold the one from the returns."""
    RETURNS = "returns"
    """The returns that followed each visit."""
    NOTHING = "nothing"


class StateValues(Protocol):
    """Intervals for sums of values. `weights` has a column for each reported state."""

    basis: Basis

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals: ...


class FromModel:
    """`picks` takes the reported states to the rows of the model's features."""

    basis = Basis.MODEL

    def __init__(self, fit: Fit, picks: Sparse) -> None:
        self._fit, self._picks = fit, picks

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals:
        return self._fit.intervals(weights @ self._picks, level)


class Stretched:
    """The model's intervals, widened to hold what the returns say of the same states.

    With features there is no interval without the returns', since Φθ* is not the value.
    """

    basis = Basis.BOTH

    def __init__(self, model: FromModel, returns: GroupMeans, picks: Sparse, tabular: bool) -> None:
        self._model, self._returns, self._picks, self._tabular = model, returns, picks, tabular

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals:
        found, sums = self._model.intervals(weights, level), weights @ self._picks
        returns = self._returns.intervals(sums, level, _FEWEST_TO_STRETCH, constant_too=True)
        if self._tabular:
            return found.stretched_over(returns)
        visited = returns.given & (abs(weights) @ (self._picks.sum(axis=1) == 0) == 0)
        return found.stretched_over(returns).withheld(Reason.FEW_VISITS, ~visited)


class Withheld:
    basis = Basis.NOTHING

    def __init__(self, reason: Reason) -> None:
        self._reason = reason

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals:
        return Intervals.unknown(weights.shape[0], self._reason)


class FromReturns:
    """The mean return after a visit to each state, with bounds on what cuts leave out.

    `picks` takes the reported states to the log's own.
    """

    basis = Basis.RETURNS

    def __init__(
        self, log: Log, units: ReturnUnits, gamma: float, horizon: int | None, picks: Sparse
    ) -> None:
        self._log, self._units, self._picks = log, units, picks
        self._gamma, self._horizon = gamma, horizon
        self._unbounded = np.zeros(len(log.labels), dtype=bool)

    @functools.cached_property
    def _means(self) -> tuple[GroupMeans, GroupMeans | None]:
        """With the likeliest ending, and with the lowest beside the highest if those differ."""
        log, gamma, horizon = self._log, self._gamma, self._horizon
        returns, steps = sums_onward(log, log.reward, gamma, horizon), steps_left(log)
        endings = np.repeat(log.endings, lengths_of(log))
        left = discounts(gamma, int(steps.max()), horizon)[steps]
        left[endings == Ending.TERMINATED] = 0
        # Where the log itself ends has nothing to do with what the last rows go on to earn.
        rows = (endings != Ending.CUT_SHORT) | (left <= _INCOMPLETE)
        unfinished = int(np.count_nonzero(log.endings == Ending.CUT_SHORT))
        if rows.mean() < 0.5 or not (
            are_few(unfinished, len(log.firsts)) or unfinished == len(log.firsts)
        ):
            rows[:] = True
        remaining = np.inf if horizon is None else np.maximum(float(horizon) - steps[rows], 0)
        del steps, endings  # a long log has room for only a few arrays at once
        returns = returns[rows]
        left, state = left[rows], log.state[rows]

        def means(after: Floats | float, like: GroupMeans | None = None) -> GroupMeans:
            amounts = left * after
            amounts += returns
            return self._units.means(state, amounts, len(log.labels), rows, like)

        if not left.any():
            return self._units.means(state, returns, len(log.labels), rows), None
        least, most = RewardRange.seen(log).bounds(gamma, remaining)
        if not (np.isfinite(least).all() and np.isfinite(most).all()):
            self._unbounded[state[left > 0]] = True
            return means(0.0), None
        typical = returns.sum() / max(len(left) - left.sum(), 1e-9)
        likeliest = means(np.clip(typical, least, most))
        return likeliest, means(least, likeliest).beside(means(most, likeliest))

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals:
        (likeliest, ends), sums = self._means, weights @ self._picks
        found = likeliest.intervals(sums, level)
        if ends is not None:
            plus, minus = sums.maximum(0), sums.minimum(0)
            low, high = (
                ends.intervals(sparse.hstack(parts, format="csr"), level, constant_too=True)
                for parts in ([plus, minus], [minus, plus])
            )
            found = found.stretched_over(low).stretched_over(high)
        unseen = abs(weights) @ (self._picks.sum(axis=1) == 0) > 0
        unbounded = abs(sums) @ self._unbounded > 0
        reason = np.select([unseen, unbounded], [Reason.NEVER_LEFT, Reason.UNBOUNDED], found.reason)
        value = np.where(unseen | unbounded, np.nan, found.value)
        return Intervals.reaching(value, value - found.low, found.high - value, reason)


def returns_near(model: Model, units: ReturnUnits, points: Floats, values: Floats) -> GroupMeans:
    """For each point, the model's value there plus its misses at the nearest observations.

    After a cut the model's own value stands in, which hides that part of a miss. So each point's
    misses are scaled up by the share of their returns that the log shows.
    """
    log = model.log
    misses = sums_onward(log, model.td_errors(), model.gamma)
    searched = np.random.default_rng(0).permutation(len(log))[:_MOST_SEARCHED]
    seen = log.labels[log.state[searched]]
    scales = np.where(seen.std(axis=0) > 0, seen.std(axis=0), 1)
    count = min(max(int(_NEAREST_SHARE * len(seen)), _FEWEST_NEAREST), len(seen))
    tree = spatial.KDTree(seen / scales, balanced_tree=False)
    rows = searched[np.ravel(tree.query(points / scales, count)[1])]
    point = np.repeat(np.arange(len(points)), count)
    steps = steps_left(log)[rows]
    hidden = model.gamma**steps * ~log.terminated[rows + steps - 1]
    shown = np.maximum(1 - np.bincount(point, hidden) / count, _LEAST_SHOWN)
    return units.means(point, misses[rows] / shown[point], len(points), rows).shifted(values)


def picks_of(places: np.ndarray, size: int) -> Sparse:
    """Row i has a 1 in column places[i], or nothing where that is negative."""
    return sparse.csr_array(one_hot(places % (size + 1), size + 1)[:, :size])
