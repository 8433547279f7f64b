"""Intervals for values from one log, and the reason where the log cannot give one."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from rlclt.base.errors import RlcltError
from rlclt.base.linalg import dense, psd_root, row_variances
from rlclt.base.normal import LEVEL, student
from rlclt.base.types import Bools, Floats, Matrix
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import LogSummary, Spread
from rlclt.logs.estimates import Intervals
from rlclt.logs.log import Log
from rlclt.tables.cells import NO_LABEL

FEWEST_VISITS = 5
FEWEST_TRANSITIONS = 20


def spread_of(method: Plugin, summary: LogSummary, seed: int, dimension: int) -> Spread:
    spread = method.call("spread", summary, np.random.default_rng(seed))
    if not isinstance(spread, Spread):
        raise method.fault(f"must return a rlclt.Spread, not {type(spread).__name__}")
    shapes = (np.shape(spread.centre), np.shape(spread.covariance))
    if shapes != ((dimension,), (dimension, dimension)):
        raise method.fault(f"returned a centre and a covariance of shapes {shapes}")
    if not (np.isfinite(spread.centre).all() and np.isfinite(spread.covariance).all()):
        raise method.fault("returned a centre or a covariance that is not finite")
    return spread


@dataclass(frozen=True, eq=False)
class Fit:
    """One method's answer on one log, for any linear functional of θ."""

    method: Plugin
    spread: Spread
    noise: Floats
    """The log's i.i.d. covariance, which is zero for what the log never saw vary."""
    subspace: Floats
    count: int

    def _critical(self, rows: Matrix, level: float) -> Floats:
        with self.method.blamed():
            values = np.broadcast_to(self.spread.critical(rows, level), rows.shape[0])
        if not (np.isfinite(values) & (values > 0)).all():
            raise self.method.fault("returned a critical value that is not a positive number")
        return values

    def intervals(
        self, rows: Matrix, visits: Floats | None = None, level: float = LEVEL
    ) -> Intervals:
        """`visits` counts the departures from each row's state, where features are tabular."""
        value = np.asarray(rows @ self.spread.centre)
        variance, size = row_variances(rows, self.spread.covariance), np.abs(value).max()
        still = (row_variances(rows, self.noise) <= (1e-13 * size) ** 2) | (variance == 0)
        lengths = np.asarray((rows * rows).sum(axis=1)).ravel()
        unseen = lengths - (np.asarray(rows @ self.subspace) ** 2).sum(axis=1) > 1e-8 * lengths
        tabular = visits is not None
        visits = np.full(len(value), np.inf) if visits is None else visits
        reasons = {
            "never left": visits == 0,
            "outside what the log's features span": unseen,
            "too few visits": visits < FEWEST_VISITS,
            "the log is too short": np.full(len(value), self.count < FEWEST_TRANSITIONS),
            "no reward seen downstream": still
            & (np.abs(value) <= 1e-12 * size)
            & (tabular or size == 0),
            "no randomness seen downstream": still,
        }
        reason = np.select(list(reasons.values()), list(reasons), default="")
        value = np.where(unseen | (visits == 0), np.nan, value)
        return Intervals.around(value, self._critical(rows, level) * np.sqrt(variance), reason)

    def band(self, rows: Matrix, visits: Floats | None, seed: int) -> Intervals:
        """Intervals that hold all at once, with the level of each set by their correlation."""
        pointwise = self.intervals(rows, visits)
        given = rows[np.flatnonzero(pointwise.reason == "")]
        if not given.shape[0]:
            return pointwise
        noise = np.random.default_rng(seed).standard_normal((len(self.noise), 4000))
        draws, largest = psd_root(self.spread.covariance) @ noise, np.zeros(4000)
        for first in range(0, given.shape[0], 1000):
            part = given[first : first + 1000]
            scaled = (
                np.abs(part @ draws) / np.sqrt(row_variances(part, self.spread.covariance))[:, None]
            )
            largest = np.maximum(largest, scaled.max(axis=0))
        level = max(float(2 * special.ndtr(np.quantile(largest, LEVEL)) - 1), LEVEL)
        return self.intervals(rows, visits, level)


class TabularView:
    """Which rows tabular features can learn from: not those into a state that is never left."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.usable = known_rows(log)
        while (dead := self.usable & ~log.terminated & (self.visits() == 0)[log.next_state]).any():
            self.usable &= ~dead
        if not self.usable.any():
            raise RlcltError(
                "No state in the log is revisited or leads to a termination, so there is nothing "
                "to learn from. Use a longer log, or features."
            )

    def visits(self) -> Floats:
        return np.bincount(self._log.state[self.usable], minlength=len(self._log.labels)).astype(
            float
        )

    @functools.cached_property
    def features(self) -> Matrix:
        return sparse.eye_array(len(self._log.labels), format="csr")[:, self.visits() > 0]


def known_rows(log: Log) -> Bools:
    """The rows that terminate, or whose next state the log has."""
    return np.asarray(log.terminated | (log.next_state != NO_LABEL))


def start_value(fit: Fit, log: Log, features: Matrix, visits: Floats | None) -> Intervals:
    """The mean value of the episodes' first states, which are themselves a sample."""
    firsts = log.state[log.firsts]
    if visits is not None and (visits[firsts] > 0).any():
        firsts = firsts[visits[firsts] > 0]
    shares = np.bincount(firsts, minlength=features.shape[0]) / len(firsts)
    found = fit.intervals(
        dense(shares @ features)[None],
        None if visits is None else np.array([visits[shares > 0].sum()]),
    )
    if np.count_nonzero(shares) == 1:
        return found[0]
    values = np.asarray(features @ fit.spread.centre)[firsts]
    drawn = student(len(firsts)) * values.std(ddof=1) / np.sqrt(len(firsts))
    exact = (found.reason == "no randomness seen downstream") & (
        drawn > 1e-12 * np.abs(values).max()
    )
    reach = np.hypot(np.nan_to_num(found.reach), drawn)
    return Intervals.around(found.value, reach, np.where(exact, "", found.reason))[0]
