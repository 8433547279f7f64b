"""Whether a log's own returns bear out its model.

If the observations are Markov and the values are right, nothing in the past predicts a TD error.
The tests ask whether the errors are predicted by an earlier visit to a state, which compares that
state's value with the returns that followed; by the previous state; and by the episode's clock.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rlclt.base.normal import Z
from rlclt.base.types import Floats, Ints
from rlclt.logs.groups import GroupMeans, ReturnUnits
from rlclt.logs.means import FEWEST_EPISODES
from rlclt.logs.model import Model
from rlclt.logs.returns import clock_of, lengths_of, sums_onward
from rlclt.logs.units import sums_by_unit, totals

REFUTED = 1e-3
"""The p-value below which the model is given up."""

_MOST_GROUPS = 50
_CLOCK_BINS = 8
_FEWEST_IN_A_CELL = 5


def doubt_level(rows: int) -> float:
    """The p-value up to which a model is not relied on alone.

    A short log can hide a large fault, so it takes less to cast doubt there: any log of 1,000
    rows is doubted, and 2% of the Markov logs of 50,000 rows are.
    """
    return float(np.clip(1_000 / rows, 2 * REFUTED, 1))


@dataclass(frozen=True, eq=False)
class Check:
    p_value: float
    """Of all the tests together. NaN if none could be made, as in a shuffled buffer."""
    largest_gap: float
    """The mean return less the model's value, in the group where that is largest."""
    standard_errors: float
    doubtful: bool
    returns: GroupMeans | None
    """By state, with the model's value after a cut. None for continuous observations."""

    @property
    def refuted(self) -> bool:
        return self.p_value < REFUTED


def check_model(model: Model, units: ReturnUnits) -> Check:
    log = model.log
    if lengths_of(log).max() == 1 and not log.real_starts.all():
        return Check(np.nan, np.nan, np.nan, False, None)
    returns: GroupMeans | None
    if model.tabular:
        chances, squares = _memory_tests(model)
        returns = _returns_by_state(model, units)
        gaps, scores = _tabular_gaps(model, returns, squares)
    else:
        returns = None if log.continuous else _returns_by_state(model, units)
        misses = sums_onward(log, model.td_errors(), model.gamma)
        gaps, scores = _gaps(units, _groups_of(model), misses)
        chances = [_any_of(_gaps(units, _clock_bins(model), misses)[1])]
    chances = [chance for chance in (*chances, _any_of(scores)) if not np.isnan(chance)]
    p_value = min(min(chances) * len(chances), 1.0) if chances else np.nan
    gaps, scores = np.append(gaps, np.nan), np.append(scores, np.nan)
    largest = int(np.argmax(np.nan_to_num(np.abs(gaps), nan=-1)))
    doubtful = not p_value > doubt_level(len(log))
    return Check(p_value, float(gaps[largest]), float(scores[largest]), doubtful, returns)


def _returns_by_state(model: Model, units: ReturnUnits) -> GroupMeans:
    log = model.log
    returns = sums_onward(log, model.td_errors(), model.gamma)
    returns += model.values[log.state]
    return units.means(log.state, returns, len(log.labels))


def _any_of(scores: Floats) -> float:
    """Bonferroni's chance of a standard normal as large as the largest of these."""
    if not len(scores):
        return np.nan
    return min(float(2 * len(scores) * special.ndtr(-np.abs(scores).max())), 1.0)


def _tabular_gaps(model: Model, returns: GroupMeans, squares: Floats) -> tuple[Floats, Floats]:
    """Hausman's test (1978): the gap's variance is the mean return's less LSTD's.

    Both come from the model. The returns' own spread would call a state that happened to see no
    rare reward a contradiction, so it may only raise the variance.
    """
    assert model.allowance is not None
    assert model.visits is not None
    occupancy, visits = model.allowance.occupancy, model.allowance.visits
    left = np.flatnonzero(model.visits > 0)
    noise = squares[left] / visits
    onward = np.eye(len(left)) - model.summary.field.a_bar * (model.summary.count / visits[:, None])
    try:
        of_a_return = np.linalg.solve(np.eye(len(left)) - model.gamma * onward, noise)
    except np.linalg.LinAlgError:  # at γ = 1, some states loop for ever and earn nothing
        of_a_return = occupancy @ noise
    of_returns = of_a_return * (2 * np.diag(occupancy) - 1) / visits
    tested = (returns.units[left] >= FEWEST_EPISODES) & (of_returns > 1e-20 * of_returns.max())
    of_returns, of_lstd = of_returns[tested], (occupancy**2 @ (noise / visits))[tested]
    share = np.maximum(1 - of_lstd / of_returns, 0.05)
    seen = (returns.errors()[left][tested] / model.unit) ** 2
    gaps = (returns.mean - model.values[:-1])[left][tested]
    return gaps, np.abs(gaps) / model.unit / np.sqrt(share * np.maximum(of_returns, seen))


def _memory_tests(model: Model) -> tuple[list[float], Floats]:
    """The chances of TD errors as unequal as these, by the clock and by previous state.

    Each sum is set against the larger of the variance that the model expects and its own squares.
    The first would be misled by one rare reward, and the second by none. It also returns the sum
    of each state's squared errors.
    """
    log, bins, errors, size = (
        model.log,
        _clock_bins(model),
        model.td_errors(),
        len(model.log.labels),
    )
    errors /= model.unit

    def power(exponent: int) -> Callable[[slice], Floats]:
        return lambda rows: errors[rows] ** exponent

    visits, state_squares = totals(log.state, None, size), totals(log.state, power(2), size)
    noise = state_squares / np.maximum(visits, 1)

    expected = totals(bins, lambda rows: noise[log.state[rows]], _CLOCK_BINS)
    variance = np.maximum(totals(bins, power(2), _CLOCK_BINS), expected)
    by_clock = totals(bins, power(1), _CLOCK_BINS)[variance > 0] / np.sqrt(variance[variance > 0])

    previous = np.roll(log.state, 1)
    previous[log.firsts] = size
    tables = [sums_by_unit(previous, log.state, power(p), (size + 1, size)) for p in range(3)]
    before, state = tables[0].nonzero()
    count, sums, own = (table[before, state] for table in tables)
    share = count / visits[state]
    seen = (1 - share) ** 2 * own + share**2 * (state_squares[state] - own)
    variance = np.maximum(count * noise[state] * (1 - share), seen)
    tested = (np.minimum(count, visits[state] - count) >= _FEWEST_IN_A_CELL) & (variance > 0)
    by_previous = sums[tested] / np.sqrt(variance[tested])
    # Many small effects add up here. A state's cells are dependent, which at most doubles the
    # variance of the sum, so it is halved along with its degrees of freedom.
    together = special.chdtrc(tested.sum() / 2, (by_previous**2).sum() / 2) if tested.any() else 1.0
    return [_any_of(by_clock), min(2 * min(_any_of(by_previous), together), 1.0)], state_squares


def _clock_bins(model: Model) -> Ints:
    """Parts of the episodes, with about as many rows in each."""
    clock = clock_of(model.log)
    before = np.append(0, np.cumsum(totals(clock, None, int(clock.max()) + 1))[:-1])
    return np.asarray((before * _CLOCK_BINS // len(clock)).astype(np.int8)[clock])


def _groups_of(model: Model) -> Ints:
    """The states or, if there are many, tenths of the rows by their predicted value."""
    if len(model.log.labels) <= _MOST_GROUPS:
        return model.log.state
    predicted = model.values[model.log.state]
    return np.asarray(np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted))


def _gaps(units: ReturnUnits, group: Ints, misses: Floats) -> tuple[Floats, Floats]:
    """Each group's mean miss, and its size in the standard errors that its interval implies."""
    found = units.means(group, misses, int(group.max()) + 1).intervals(constant_too=True)
    gaps = found.value[found.given]
    toward_zero = np.where(gaps > 0, gaps - found.low[found.given], found.high[found.given] - gaps)
    return gaps, Z * np.abs(gaps) / np.maximum(toward_zero, 1e-9 * np.abs(gaps) + 1e-300)
