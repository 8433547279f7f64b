"""One interval method's answer on one log, for any weighted sum of the states' values."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from rlclt.base.linalg import psd_root, row_variances
from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats, Matrix, Sparse
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import LogSummary, Spread
from rlclt.logs.estimates import Intervals, Reason, first_reasons
from rlclt.logs.unseen import Allowance

FEWEST_VISITS = 5
FEWEST_TRANSITIONS = 20
_BAND_DRAWS = 4_000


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
    """Its methods take `weights`: a sparse matrix with a column for each row of `features`."""

    method: Plugin
    spread: Spread
    features: Matrix
    noise: Floats
    """A covariance of θ that is zero for what the log never saw vary."""
    subspace: Floats
    count: int
    visits: Floats | None = None
    """How often each row's state was left, where the features are tabular."""
    allowance: Allowance | None = None
    unit: float = 1.0
    """The reward that the model counts as 1."""

    @property
    def theta(self) -> Floats:
        return self.unit * self.spread.centre

    def _critical(self, rows: Matrix, level: float) -> Floats:
        with self.method.blamed():
            values = np.broadcast_to(self.spread.critical(rows, level), rows.shape[0])
        if not (np.isfinite(values) & (values > 0)).all():
            raise self.method.fault("returned a critical value that is not a positive number")
        return values

    def reaches(self, weights: Sparse, level: float = LEVEL) -> tuple[Floats, Floats]:
        """How far below and above each sum its interval reaches, whether or not it is given."""
        rows = weights @ self.features
        reach = self._critical(rows, level) * np.sqrt(row_variances(rows, self.spread.covariance))
        below = above = reach
        if self.allowance is not None and self.visits is not None:
            unknown = abs(weights) @ (self.visits == 0)
            below, above = self.allowance.widened(rows, unknown, reach, level)
        return self.unit * below, self.unit * above

    def intervals(self, weights: Sparse, level: float = LEVEL) -> Intervals:
        rows, visits = weights @ self.features, self._visits_behind(weights)
        value = np.asarray(rows @ self.spread.centre)
        size = max(np.abs(value).max(), np.abs(self.spread.centre).max() if self.allowance else 0)
        still = row_variances(rows, self.noise) <= (1e-13 * size) ** 2
        still |= row_variances(rows, self.spread.covariance) == 0
        outside = np.zeros(len(value), dtype=bool)
        if self.subspace.shape[1] < len(self.subspace):
            lengths = np.asarray((rows * rows).sum(axis=1)).ravel()
            outside = lengths - (np.asarray(rows @ self.subspace) ** 2).sum(axis=1) > 1e-8 * lengths
        worthless = (np.abs(value) <= 1e-12 * size) & (self.visits is not None or size == 0)
        conditions = {
            Reason.NEVER_LEFT: visits == 0,
            Reason.OUTSIDE_SPAN: outside,
            Reason.FEW_VISITS: visits < FEWEST_VISITS - 1e-9,
            Reason.SHORT_LOG: self.count < FEWEST_TRANSITIONS,
            Reason.NO_REWARD: still & worthless,
            Reason.NO_RANDOMNESS: still,
        }
        value = np.where(outside | (visits == 0), np.nan, self.unit * value)
        reasons = first_reasons(conditions, len(value))
        return Intervals.reaching(value, *self.reaches(weights, level), reasons)

    def _visits_behind(self, weights: Sparse) -> Floats:
        """For one state, its visits. For a sum, the visits that would make a mean as precise."""
        if self.visits is None:
            return np.full(weights.shape[0], np.inf)
        on_left = abs(weights) @ sparse.diags_array((self.visits > 0) * 1.0)
        spread = on_left.power(2) @ (1 / np.maximum(self.visits, 1))
        return np.asarray(on_left.sum(axis=1) ** 2 / np.maximum(spread, 1e-300))

    def joint_level(self, weights: Sparse, seed: int) -> float:
        """The level at which these sums' intervals hold all at once, given their correlation."""
        rows = (weights @ self.features)[np.flatnonzero(self.intervals(weights).given)]
        noise = np.random.default_rng(seed).standard_normal((len(self.noise), _BAND_DRAWS))
        draws, largest = psd_root(self.spread.covariance) @ noise, np.zeros(_BAND_DRAWS)
        for first in range(0, rows.shape[0], 1000):
            part = rows[first : first + 1000]
            errors = np.sqrt(row_variances(part, self.spread.covariance))
            largest = np.maximum(largest, (np.abs(part @ draws) / errors[:, None]).max(axis=0))
        return max(float(2 * special.ndtr(np.quantile(largest, LEVEL)) - 1), LEVEL)
