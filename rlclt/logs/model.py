"""The Markov model of a log: LSTD on its states or their features, and the model's own errors."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats, Matrix, Sparse
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.fits import Fit, spread_of
from rlclt.logs.log import Log
from rlclt.logs.means import ROUNDING, Moments
from rlclt.logs.returns import RewardRange
from rlclt.logs.rows import blind_rows, row_weights, tabular_features
from rlclt.logs.summaries import StoredLog
from rlclt.logs.traces import TracedLog
from rlclt.logs.units import chunks, totals
from rlclt.logs.unseen import Allowance, largest_value
from rlclt.problems.steps.base import Request
from rlclt.problems.steps.resolving import ScheduleLike


class Model:
    """`features` has a row for each of the log's states, and may have more. None is tabular.

    An `algorithm` brings traces. A table is still checked, and allowed for, by its one-step fit.
    It raises `UnstableError` if the log does not determine the values.
    """

    def __init__(
        self,
        log: Log,
        features: Matrix | None,
        gamma: float,
        schedule: ScheduleLike | Request = defaults.SCHEDULE,
        algorithm: Plugin | None = None,
    ) -> None:
        self.log, self.gamma, self.tabular = log, gamma, features is None
        self.weights = row_weights(log, self.tabular)
        self.visits: Floats | None = None
        """How often each state was left, and 0 for the unknown state, if the model is tabular."""
        if features is None:
            visits = totals(log.state, lambda rows: self.weights[rows], len(log.labels) + 1)
            self.visits, features = visits, tabular_features(visits[:-1])
        self.features, self.unit = features, _unit_of(log.reward)
        scaled = log if self.unit == 1 else dataclasses.replace(log, reward=log.reward / self.unit)
        self._traced = algorithm and TracedLog(
            scaled, row_weights(log, tabular=False), features, gamma, schedule, algorithm
        )
        self.summary: StoredLog = (
            self._traced
            if self._traced and not self.tabular
            else StoredLog(scaled, self.weights, features, gamma, schedule, self.tabular)
        )
        self.values = self.unit * np.asarray(features @ self.summary.lstd)
        """LSTD's value for each row of the features."""

    def fit(self, method: Plugin, seed: int) -> Fit:
        summary = self._traced or self.summary
        return Fit(
            method,
            spread_of(method, summary, seed, len(summary.lstd)),
            self.features,
            summary.iid_covariance,
            np.asarray(summary.field.subspace),
            summary.count,
            self.visits,
            self.allowance,
            self.unit,
        )

    def td_errors(self) -> Floats:
        """r + γV(s′) − V(s) for each row, with an unknown V(s′) at its mean."""
        log, blind = self.log, blind_rows(self.log) & (self.weights == 0)
        errors = self.values[log.next_state]
        if self.tabular and blind.any():
            cells, counts = self.summary.cells, self.summary.cell_counts
            going = counts * ~cells.terminated
            totals = np.bincount(cells.state, going * self.values[cells.next_state])
            means = totals / np.maximum(np.bincount(cells.state, going), 1)
            errors[blind] = means[log.state[blind]]
        errors[log.terminated] = 0
        rounding = ROUNDING * np.abs(self.values).max()
        for rows in chunks(len(log)):
            part = self.gamma * errors[rows] + log.reward[rows] - self.values[log.state[rows]]
            errors[rows] = np.where(np.abs(part) < rounding, 0, part)
        if not self.tabular:
            errors[self.weights == 0] = 0
        return np.asarray(errors)

    @functools.cached_property
    def allowance(self) -> Allowance | None:
        """In the model's own unit of reward. None with features."""
        if self.visits is None:
            return None
        summary, left = self.summary, self.visits > 0
        visits, cells = self.visits[left], summary.cells
        targets = self.td_errors()
        targets += self.values[self.log.state]
        extremes = (targets.min(initial=0) / self.unit, targets.max(initial=0) / self.unit)
        leaking = summary.cell_counts * (~cells.terminated & ~left[cells.next_state])
        return Allowance(
            summary.field.inverse * (visits / summary.count),
            summary.lstd,
            visits,
            extremes,
            self.gamma * np.bincount(cells.state, leaking, len(left))[left] / visits,
            largest_value(RewardRange.seen(summary.log).bounds(self.gamma), extremes),
        )

    def weights_on(self, states: np.ndarray, amounts: Floats | None = None) -> Sparse:
        """One row of weights: the mean over `states`, or the sum of their `amounts`."""
        size = self.features.shape[0]
        totals = np.bincount(states % size, amounts, size)
        return sparse.csr_array(totals[None] / (len(states) if amounts is None else 1))

    def start(self, fit: Fit, level: float = LEVEL) -> Estimate:
        """The mean value of the episodes' first states, which are themselves a sample."""
        states = self.log.state[self.log.firsts[self.log.real_starts]]
        if not len(states):
            return Estimate.withheld(Reason.NO_STARTS)
        weights = self.weights_on(states)
        found = fit.intervals(weights, level).one()
        if weights.nnz == 1:
            return found
        drawn = Moments.of(np.asarray(self.features @ fit.theta)[states])
        if drawn.reason is Reason.NO_VARIATION:
            return found
        if found.reason not in (Reason.NONE, Reason.NO_RANDOMNESS):
            return found
        if drawn.reason:
            return Estimate.withheld(drawn.reason, found.value)
        below, above = np.hypot(np.ravel(fit.reaches(weights, level)), drawn.reaches(level))
        return Estimate(found.value, found.value - below, found.value + above)


def _unit_of(rewards: Floats) -> float:
    """1, unless the rewards' fourth powers would leave float64's range."""
    largest = max(rewards.max(), -rewards.min())
    return (
        1.0 if not largest or 1e-50 < largest < 1e50 else float(2.0 ** np.floor(np.log2(largest)))
    )
