"""A stored log, as the `LogSummary` that interval methods read."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rlclt.base import limits
from rlclt.base.errors import RlcltError, UnstableError
from rlclt.base.linalg import dense
from rlclt.base.sparse import one_hot, row_products
from rlclt.base.types import Bools, Floats, Ints, Matrix, Sparse
from rlclt.chains.transitions import Transitions
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Facts
from rlclt.kernels.engine import Iterates
from rlclt.kernels.tables import tables_of
from rlclt.logs import units
from rlclt.logs.log import Log
from rlclt.problems.algorithms import Task
from rlclt.problems.mean_field import MeanField
from rlclt.problems.recursion import Recursion

_CHUNK = 2**19
_ITERATE_BLOCKS = 200


def td_recursion(table: Transitions, features: Matrix, gamma: float) -> Recursion:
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


def run_td(
    recursion: Recursion, theta: Floats, rows: Ints, sizes: Floats, cuts: Ints
) -> tuple[Floats, Floats]:
    """The kernel's last θ on given transitions, and the sum of its iterates from each cut on."""
    iterates, dimension = Iterates(tables_of(recursion), theta, 1), len(theta)
    iterates.rearrange([0, None])
    values, sums = iterates.values[0, :, :dimension], []
    for first, stop in zip(cuts, [*cuts[1:], len(rows)], strict=True):
        values[1] = 0
        iterates.consume(
            rows[None, first:stop].copy(), sizes[first:stop], np.arange(stop - first)[:, None]
        )
        sums.append((stop - first) * values[0] - values[1])
    return values[0].copy(), np.array(sums).reshape(-1, dimension)


class StoredLog:
    """`usable` marks the rows to learn from; `features` has a row for each of the log's states."""

    def __init__(
        self,
        log: Log,
        usable: Bools,
        features: Matrix,
        gamma: float,
        schedule: Any = defaults.SCHEDULE,
    ) -> None:
        self.log, self.usable, self.features, self.gamma = log, usable, features, gamma
        self._schedule, self.count = schedule, int(usable.sum())
        # Rows with the same state and next state share A(e), so all linear algebra is on those.
        key = log.state.astype(np.int64) * (len(log.labels) + 1)
        key += (log.next_state + 1) * ~log.terminated
        self._cell = pd.factorize(key)[0].astype(np.int32)
        del key
        example = np.empty(self._cell.max() + 1, dtype=np.int64)
        counts, paid = np.zeros((2, len(example)))
        for rows in self._chunks():
            cell = self._cell[rows]
            example[cell] = rows.start + np.arange(len(cell))
            counts += np.bincount(cell, usable[rows], len(example))
            paid += np.bincount(cell, usable[rows] * log.reward[rows], len(example))
        cells = log.transitions(example)
        self._mean_reward = paid / np.maximum(counts, 1)
        self._cells = dataclasses.replace(
            cells, reward=self._mean_reward, next_state=np.maximum(cells.next_state, 0)
        )
        self._recursion = td_recursion(self._cells, features, gamma)
        self.field = MeanField(self._recursion, counts / self.count)
        try:
            self.lstd = self.field.solution()
        except UnstableError as error:
            raise RlcltError(
                "The log does not determine the values. With γ = 1 every state must lead to a "
                "termination, so lower γ; with features, use fewer or a longer log."
            ) from error

    def _chunks(self) -> list[slice]:
        return [slice(first, first + _CHUNK) for first in range(0, len(self.log), _CHUNK)]

    def _errors(self, rows: slice) -> Floats:
        """Minus the TD errors at the solution."""
        cell = self._cell[rows]
        noise = self._mean_reward[cell] - self.log.reward[rows]
        noise[np.abs(noise) < 1e-12 * np.abs(self._mean_reward[cell])] = 0
        return np.asarray((self._residuals[cell] + noise) * self.usable[rows])

    @functools.cached_property
    def _residuals(self) -> Floats:
        return np.asarray(self._recursion.at(self.lstd).residuals()[0])

    def _by_unit(self, cuts: Ints, amounts: Any, columns: Ints, width: int) -> Sparse:
        """The (units, width) sums of amounts(rows), in the column that each row has."""
        total = sparse.csr_array((len(cuts), width))
        for rows in self._chunks():
            unit = np.searchsorted(cuts, rows.start + np.arange(len(columns[rows])), "right") - 1
            total += sparse.csr_array((amounts(rows), (unit, columns[rows])), total.shape)
        return total

    def _sums_along_features(self, cuts: Ints, amounts: Any) -> Floats:
        return dense(
            self._by_unit(cuts, amounts, self.log.state, len(self.log.labels)) @ self.features
        )

    @functools.cached_property
    def _units(self) -> tuple[Ints, Floats]:
        cuts, episodic = units.first_cuts(self.log)
        influence = (
            -self._sums_along_features(cuts, self._errors) @ self.field.inverse.T / self.count
        )
        if episodic:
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

    @functools.cached_property
    def iid_covariance(self) -> Floats:
        size = len(self.log.labels)
        squares = sum(
            np.bincount(self.log.state[r], self._errors(r) ** 2, size) for r in self._chunks()
        )
        noise = dense(self.features.T @ (sparse.diags_array(squares) @ self.features))
        return self.field.inverse @ noise @ self.field.inverse.T / self.count**2

    def refit(self, weights: Floats) -> Floats:
        dimension = len(self.lstd)
        counts = self._by_unit(
            self.cuts, lambda r: self.usable[r] * 1.0, self._cell, len(self._cells)
        )
        if not sparse.issparse(self.features):
            limits.require_memory(
                3 * len(self.cuts) * dimension**2, "The bootstrap", "Use sandwich."
            )
        a = summed_a(self._recursion, counts)
        b = self._sums_along_features(self.cuts, lambda r: -self.log.reward[r] * self.usable[r])
        return refitted(
            weights, a.toarray() if np.prod(a.shape) < 2**22 else a, b, self.field.subspace
        )

    @functools.cached_property
    def iterates(self) -> tuple[Floats, Floats]:
        def facts() -> Facts:
            self.field.require_stable()
            return Facts(self.field.lambda_min, self._recursion.gain, self.count, self.gamma)

        schedule = Plugin.resolve("schedule", self._schedule).bound(facts)
        used, cuts = np.flatnonzero(self.usable), units.even_cuts(self.count, _ITERATE_BLOCKS)
        theta, sums = np.zeros(len(self.lstd)), np.zeros((len(cuts), len(self.lstd)))
        for first in range(0, self.count, _CHUNK):
            k = np.arange(first, min(first + _CHUNK, self.count))
            recursion = td_recursion(self.log.transitions(used[k]), self.features, self.gamma)
            inner = np.unique(np.append(first, cuts[(cuts >= first) & (cuts <= k[-1])]))
            sizes = schedule.nonnegative("step_sizes", k.astype(np.float64))
            theta, parts = run_td(recursion, theta, k - first, sizes, inner - first)
            sums += one_hot(np.searchsorted(cuts, inner, "right") - 1, len(cuts)).T @ parts
        require_converged(sums, schedule)
        return sums, np.diff(np.append(cuts, self.count)).astype(np.float64)


def require_converged(iterates: Floats, schedule: Plugin) -> None:
    if not np.abs(iterates).max() < 1e100:
        raise RlcltError(f"TD diverged with the schedule {schedule.spec}. Use smaller steps.")
