"""A stored log, as the `LogSummary` that interval methods read."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from rlclt.base import limits
from rlclt.base.errors import UnstableError
from rlclt.base.linalg import dense
from rlclt.base.sparse import one_hot, row_products
from rlclt.base.types import Array, Floats, Ints, Matrix, Sparse
from rlclt.chains.transitions import Transitions
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Facts
from rlclt.logs import units
from rlclt.logs.descent import Descent
from rlclt.logs.log import Log
from rlclt.problems.algorithms import Task
from rlclt.problems.mean_field import MeanField
from rlclt.problems.recursion import Recursion
from rlclt.problems.steps.base import Clock, Request
from rlclt.problems.steps.resolving import ScheduleLike, resolve_steps

_ITERATE_BLOCKS = 200
_FEWEST_EPISODES, _MOST_UNITS = 20, 2_048
# Observations in float32 make dependent features look independent by about 1e-7, squared here.
_DEPENDENT = 1e-11


def td_recursion(table: Transitions, features: Matrix, gamma: float) -> Recursion:
    """The one-step recursion, which is the model that every log is checked against."""
    task = Task(table, features, gamma, np.ones(len(table)))
    return Plugin.resolve("algorithm", defaults.ALGORITHM).call("recursion", task)  # type: ignore[no-any-return]


def summed_a(recursion: Recursion, groups: Sparse) -> Sparse:
    """Σ_e groups[g, e]·A(e), flattened to (groups, d²), for a recursion of rank one."""
    u, v = recursion.factors()
    size = max(2**23 * len(recursion) ** 2 // max(u.nnz * v.nnz, 1), 1)
    parts = (slice(first, first + size) for first in range(0, len(recursion), size))
    return sum(groups[:, part] @ row_products(u[part], v[part]) for part in parts)


def refitted(weights: Floats, a: Matrix, b: Floats, subspace: Floats) -> Floats:
    """The solution of Σ w (A θ + b) = 0 for each row of weights, within `subspace`."""
    matrices = (subspace.T @ (row @ a).reshape(len(subspace), -1) @ subspace for row in weights)
    targets = -weights @ b @ subspace
    solved = np.array([np.linalg.solve(*pair) for pair in zip(matrices, targets, strict=True)])
    return np.asarray(solved @ subspace.T)


def span_of(gram: Floats) -> Floats:
    """Orthonormal columns that span what the features do, from their matrix of mean products."""
    sizes = np.sqrt(np.diag(gram))
    if sizes.all() and np.count_nonzero(gram) == len(gram):
        return np.eye(len(gram))
    scales = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    kept = values > _DEPENDENT * values[-1]
    if not kept.any():
        raise UnstableError("The features are zero in every state of the log. Use others.")
    if kept.all():
        return np.eye(len(gram))
    return np.asarray(linalg.qr(vectors[:, kept] * sizes[:, None], mode="economic")[0])


class StoredLog:
    """`features` has a row for each of the log's states, and `usable` weighs or marks the rows.

    It raises `UnstableError` if the log does not determine the values.
    """

    def __init__(
        self,
        log: Log,
        usable: Array,
        features: Matrix,
        gamma: float,
        schedule: ScheduleLike | Request = defaults.SCHEDULE,
        tabular: bool = False,
    ) -> None:
        self.log, self.usable, self.features, self.gamma = log, usable, features, gamma
        self._schedule, self._tabular = schedule, tabular
        self.count = int(np.count_nonzero(usable))
        if not self.count:
            raise UnstableError("No row of the log shows its next state. Record those.")
        self._tally()
        self._recursion = td_recursion(self.cells, features, gamma)
        self.field = self._field()
        self.lstd = self.field.solution()

    def _tally(self) -> None:
        """Rows with the same state and next state share A(e), so the algebra is on such cells."""
        log = self.log
        key = log.state.astype(np.int64) * (len(log.labels) + 2)
        key += (log.next_state + 2) * ~log.terminated
        self._cell = pd.factorize(key)[0].astype(np.int32)
        del key
        example = np.empty(self._cell.max() + 1, dtype=np.int64)
        self.cell_counts, paid = np.zeros((2, len(example)))
        for rows in units.chunks(len(log)):
            cell = self._cell[rows]
            example[cell] = np.arange(rows.start, rows.stop)
            self.cell_counts += np.bincount(cell, self.usable[rows], len(example))
            paid += np.bincount(cell, self.usable[rows] * log.reward[rows], len(example))
        mean_reward = paid / np.maximum(self.cell_counts, 1)
        self.cells = dataclasses.replace(self.transitions(example), reward=mean_reward)

    def transitions(self, rows: slice | Ints) -> Transitions:
        """An unknown next state takes the features' last row."""
        table = self.log.transitions(rows)
        return dataclasses.replace(table, next_state=table.next_state % self.features.shape[0])

    def _field(self, means: tuple[Floats, Floats] | None = None) -> MeanField:
        shares = self.cell_counts / self.count
        field = MeanField(self._recursion, shares, means)
        if self.gamma < 1:
            # Ā is then invertible on the features' span, which is far easier to tell than its rank.
            by_state = np.bincount(self.cells.state, shares, self.features.shape[0])
            field.subspace = span_of(self._products(by_state.astype(np.float64)))
        return field

    def _products(self, by_state: Floats) -> Floats:
        return dense(self.features.T @ (sparse.diags_array(by_state) @ self.features))

    def _errors(self, rows: slice) -> Floats:
        """Minus the TD errors at the solution, times the rows' weights."""
        cell = self._cell[rows]
        noise = self.cells.reward[cell] - self.log.reward[rows]
        noise[np.abs(noise) < 1e-12 * np.abs(self.cells.reward[cell])] = 0
        return np.asarray((self._residuals[cell] + noise) * self.usable[rows])

    @functools.cached_property
    def _residuals(self) -> Floats:
        return np.asarray(self._recursion.at(self.lstd).residuals()[0])

    def _along_features(self, cuts: Ints, amounts: Callable[[slice], Floats]) -> Floats:
        """Σ amount·φ(s) over each unit's rows."""
        unit, shape = units.unit_of_rows(cuts, len(self.log)), (len(cuts), self.features.shape[0])
        return dense(units.sums_by_unit(unit, self.log.state, amounts, shape) @ self.features)

    @functools.cached_property
    def _units(self) -> tuple[Ints, Floats]:
        episodes = units.episode_cuts(self.log, _FEWEST_EPISODES, _MOST_UNITS)
        cuts = units.even_cuts(len(self.log), units.MOST_BLOCKS) if episodes is None else episodes
        influence = -self._along_features(cuts, self._errors) @ self.field.inverse.T / self.count
        if episodes is not None:
            return cuts, influence
        kept = units.longer_blocks(influence)
        return cuts[kept], np.add.reduceat(influence, kept)

    @property
    def cuts(self) -> Ints:
        """The row at which each unit begins."""
        return self._units[0]

    @property
    def influence(self) -> Floats:
        return self._units[1]

    def _noise(self) -> Floats:
        """Σ g gᵀ over the rows."""
        squares = np.zeros(self.features.shape[0])
        for rows in units.chunks(len(self.log)):
            squares += np.bincount(self.log.state[rows], self._errors(rows) ** 2, len(squares))
        return self._products(squares)

    @functools.cached_property
    def iid_covariance(self) -> Floats:
        return self.field.inverse @ self._noise() @ self.field.inverse.T / self.count**2

    def _a_by_unit(self) -> Matrix:
        """Σ A over each unit's rows, flattened."""
        if not sparse.issparse(self.features):
            entries = 3 * len(self.cuts) * len(self.lstd) ** 2
            limits.require_memory(entries, "The bootstrap", "Use sandwich.")
        unit, shape = (
            units.unit_of_rows(self.cuts, len(self.log)),
            (len(self.cuts), len(self.cells)),
        )
        counts = units.sums_by_unit(unit, self._cell, lambda rows: self.usable[rows], shape)
        a = summed_a(self._recursion, counts)
        return a.toarray() if np.prod(a.shape) < 2**22 else a

    def refit(self, weights: Floats) -> Floats:
        b = self._along_features(self.cuts, lambda r: -self.log.reward[r] * self.usable[r])
        return refitted(weights, self._a_by_unit(), b, self.field.subspace)

    @property
    def _gain(self) -> float:
        return self._recursion.gain

    def _facts(self, clock: Clock) -> Facts:
        self.field.require_stable()
        slowest = self.field.lambda_min
        if clock is Clock.VISITS and self._tabular:
            visits = np.bincount(self.cells.state, self.cell_counts) / self.count
            slowest = np.linalg.eigvals(self.field.a_bar / visits[visits > 0, None]).real.min()
        return Facts(float(slowest), self._gain, self.count, self.gamma)

    def _recursion_on(self, rows: Ints) -> Recursion:
        return td_recursion(self.transitions(rows), self.features, self.gamma)

    def _updates(self) -> Iterator[tuple[Ints, Recursion]]:
        """The usable rows in order, a part at a time, each part with its recursion."""
        used = np.flatnonzero(self.usable)
        for part in units.chunks(self.count):
            yield used[part], self._recursion_on(used[part])

    @functools.cached_property
    def iterates(self) -> tuple[Floats, Floats]:
        steps = resolve_steps(self._schedule, self._facts)
        cuts = units.even_cuts(self.count, _ITERATE_BLOCKS)
        descent = Descent(len(self.lstd), self._tabular)
        sums = np.zeros((len(cuts), len(self.lstd)))
        for rows, recursion in self._updates():
            first = descent.count
            inner = np.union1d([first], cuts[(cuts >= first) & (cuts < first + len(rows))])
            found = descent.run(recursion, steps, inner - first, self.usable[rows])
            sums += one_hot(np.searchsorted(cuts, inner, "right") - 1, len(cuts)).T @ found
        return sums, np.diff(cuts, append=self.count).astype(np.float64)
