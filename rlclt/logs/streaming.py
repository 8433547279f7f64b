"""Averaged TD(0) with intervals, fed one transition at a time, in constant memory."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_count, as_discount, as_floats
from rlclt.base.errors import RlcltError, UnstableError
from rlclt.base.linalg import dense
from rlclt.base.types import Floats, Matrix
from rlclt.chains.transitions import Transitions
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Facts
from rlclt.logs import units
from rlclt.logs.estimates import Intervals
from rlclt.logs.intervals import Fit, spread_of
from rlclt.logs.summaries import refitted, require_converged, run_td, td_recursion
from rlclt.problems.mean_field import MeanField
from rlclt.problems.recursion import Recursion

MAX_ONLINE_FEATURES = 512

_BLOCKS = 64
_BATCH = 1_024


@dataclass(frozen=True, eq=False)
class _Blocks:
    """The `LogSummary` of a stream: sums over at most 64 consecutive blocks."""

    a: Floats
    b: Floats
    iterates: tuple[Floats, Floats]
    noise: Floats

    @functools.cached_property
    def field(self) -> MeanField:
        total = Recursion.from_arrays(self.a.sum(axis=0)[None], self.b.sum(axis=0)[None])
        return MeanField(total, np.array([1 / self.iterates[1].sum()]))

    @functools.cached_property
    def lstd(self) -> Floats:
        return self.field.solution()

    @functools.cached_property
    def _units(self) -> tuple[np.ndarray, Floats]:
        influence = -(self.a @ self.lstd + self.b) @ self.field.inverse.T / self.iterates[1].sum()
        cuts = units.longer_blocks(influence)
        return cuts, np.add.reduceat(influence, cuts)

    @property
    def influence(self) -> Floats:
        return self._units[1]

    @property
    def iid_covariance(self) -> Floats:
        inverse = self.field.inverse / self.iterates[1].sum()
        return np.asarray(inverse @ self.noise @ inverse.T)

    def refit(self, weights: Floats) -> Floats:
        a, b = (np.add.reduceat(part, self._units[0]) for part in (self.a, self.b))
        return refitted(weights, a.reshape(len(a), -1), b, self.field.subspace)


class OnlineTD:
    """Feed it a fixed policy's transitions, in order, and ask for intervals at any time.

    `features` is the number of states (tabular, for states 0, 1, …), an array with a row for each
    state, or a function from an observation to its features. `auto` steps rescale themselves to
    the Ā seen so far, each time that the count doubles.

    >>> td = OnlineTD(features=1, gamma=0.5)
    >>> for reward in np.random.default_rng(0).normal(1, 1, size=5000):
    ...     td.update(0, reward, 0, terminated=False)
    >>> found = td.interval(0)
    >>> bool(found.low < 2 < found.high)
    True
    """

    def __init__(
        self,
        features: int | Matrix | Callable[[Any], Any],
        gamma: float,
        *,
        schedule: Any = defaults.SCHEDULE,
        method: Any = defaults.INTERVAL,
    ) -> None:
        self.gamma, self.count = as_discount(gamma), 0
        self._tabular = not callable(features) and np.ndim(features) == 0
        if self._tabular:
            size = as_count(features, "The number of states")
            limits.require_within(size, MAX_ONLINE_FEATURES, "states", "Use features, or a log.")
            features = np.eye(size)
        self._features: Any = (
            features if callable(features) else as_floats(dense(features), "features")
        )
        self._unbound = Plugin.resolve("schedule", schedule)
        self._method = Plugin.resolve("interval", method)
        self._waiting: list[tuple[Floats, Floats, float, bool]] = []
        self._length, self._dimension = 1, 0

    def _phi(self, state: Any) -> Floats:
        if callable(self._features):
            return as_floats(self._features(state), "The features").ravel().copy()
        if not (isinstance(state, int | np.integer) and 0 <= state < len(self._features)):
            raise RlcltError(
                f"The state {state!r} must be a whole number below {len(self._features)}."
            )
        return np.atleast_1d(self._features[state])

    def update(self, state: Any, reward: float, next_state: Any, terminated: bool = False) -> None:
        """One transition. After a truncation, pass the real next state with terminated=False."""
        if not math.isfinite(reward):
            raise RlcltError(
                f"The reward of transition {self.count} is {reward}. It must be finite."
            )
        here = self._phi(state)
        there = here if terminated else self._phi(next_state)
        if not self._dimension:
            self._begin(here)
        if not len(here) == len(there) == self._dimension:
            raise RlcltError(f"The features must always have {self._dimension} entries.")
        self._waiting.append((here, there, float(reward), bool(terminated)))
        self.count += 1
        if self.count % min(self._length, _BATCH) == 0:
            self._learn()

    def _begin(self, phi: Floats) -> None:
        limits.require_within(len(phi), MAX_ONLINE_FEATURES, "features", "Use fewer, or a log.")
        d = self._dimension = len(phi)
        self._a, self._b = np.zeros((_BLOCKS, d, d)), np.zeros((_BLOCKS, d))
        self._sums, self._lengths = np.zeros((_BLOCKS, d)), np.zeros(_BLOCKS)
        self._noise, self._theta, self._anchor = np.zeros((d, d)), np.zeros(d), np.zeros(d)
        self._visits, self._gain, self._slowest = np.zeros(d), 0.0, 0.0

    def _learn(self) -> None:
        if not self._waiting:
            return
        here, there, reward, ended = map(np.array, zip(*self._waiting, strict=True))
        size, self._waiting = len(here), []
        block = (self.count - 1) // self._length
        table = Transitions.of(np.arange(size), size + np.arange(size), reward, terminated=ended)
        rows = np.vstack([here, there])
        recursion = td_recursion(
            table, sparse.csr_array(rows) if self._tabular else rows, self.gamma
        )
        # Each step is scaled by the features up to it, so that asking early changes nothing.
        gains = np.maximum.accumulate(np.maximum((here**2).sum(axis=1), self._gain))
        self._gain, k = gains[-1], np.arange(self.count - size, self.count, dtype=np.float64)
        sizes = np.concatenate([self._steps(gain, k[gains == gain]) for gain in np.unique(gains)])
        self._theta, sums = run_td(recursion, self._theta, np.arange(size), sizes, np.zeros(1, int))
        require_converged(sums, self._unbound)
        a, b = recursion.mean(np.ones(size))
        noise = dense(recursion.at(self._anchor)[:])
        self._noise += noise.T @ noise
        self._visits += here.sum(axis=0)
        for total, part in (
            (self._a, a),
            (self._b, b),
            (self._sums, sums[0]),
            (self._lengths, size),
        ):
            total[block] += part
        if self.count == _BLOCKS * self._length:
            self._double()

    def _steps(self, gain: float, k: Floats) -> Floats:
        gain = float(gain) or 1.0
        facts = Facts(self._slowest or 1e-4 * gain, gain, self.count, self.gamma)
        return self._unbound.bound(lambda: facts).nonnegative("step_sizes", k)

    def _double(self) -> None:
        for total in (self._a, self._b, self._sums, self._lengths):
            total[: _BLOCKS // 2] = total[::2] + total[1::2]
            total[_BLOCKS // 2 :] = 0
        self._length *= 2
        with suppress(UnstableError):  # too little has been seen; the old scale stays
            summary = self._summary()
            self._anchor, self._slowest = summary.lstd, max(summary.field.lambda_min, 0.0)

    def _summary(self) -> _Blocks:
        used = self._lengths > 0
        a = self._a[used]
        if self._tabular:  # a state that has not been left yet counts as worth 0
            a = a * (self._visits > 0)
        return _Blocks(a, self._b[used], (self._sums[used], self._lengths[used]), self._noise)

    @property
    def theta(self) -> Floats:
        """θ̄_n, the average of TD's iterates."""
        self._require_data()
        return np.asarray(self._sums.sum(axis=0) / self.count)

    def _require_data(self) -> None:
        if not self.count:
            raise RlcltError("There is no estimate yet. Call update first.")
        self._learn()

    def interval(self, state: Any = None, *, method: Any = None) -> Intervals:
        """The 95% interval for one state's value or, if the states are numbered, for all."""
        if state is None and callable(self._features):
            raise RlcltError("Say which observation the interval is for.")
        states = range(len(self._features)) if state is None else [state]
        found = self.intervals(states, method=method)
        return found if state is None else found[0]

    def intervals(self, states: Sequence[Any], *, method: Any = None) -> Intervals:
        self._require_data()
        rows, summary = np.array([self._phi(state) for state in states]), self._summary()
        plugin = self._method if method is None else Plugin.resolve("interval", method)
        try:
            spread = spread_of(plugin, summary, 0, self._dimension)
            psi = summary.influence
        except UnstableError:
            nothing = np.full(len(rows), np.nan)
            return Intervals(nothing, nothing, nothing, np.full(len(rows), "the log is too short"))
        fit = Fit(plugin, spread, psi.T @ psi, summary.field.subspace, self.count)
        return fit.intervals(rows, rows @ self._visits if self._tabular else None)
