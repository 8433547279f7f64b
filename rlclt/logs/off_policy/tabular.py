"""The model of a log with few enough states and actions to count each pair.

Its estimate is the efficient one, with the influence d(s, a)/N(s, a)·(r + γV(s′) − Q(s, a)) for
each row, d being the target's discounted occupancy and N the log's count. Within a horizon, d and
the values depend on the step, while the counts are pooled over steps.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import gmres, splu

from rlclt.base import limits
from rlclt.base.normal import Z
from rlclt.base.sparse import one_hot
from rlclt.base.types import Array, Bools, Floats, Ints, Sparse
from rlclt.logs.off_policy.models import FEWEST_VISITS, Answer, Gap, Model, Query
from rlclt.logs.off_policy.targets import Target
from rlclt.logs.off_policy.timeline import ENDLESS, Timeline

_DENSE_STATES = 2_500
_MOST_WORK = 10**8
_MOST_GAPS = 200
# The columns of the values: with what was never tried as typical, as worst and as best.
_TYPICAL, _WORST, _BEST = range(3)


@dataclass(frozen=True, eq=False)
class _Errors:
    """How several queries, one a row, depend on the log."""

    occupancy: Floats
    """(queries, pairs)"""
    by_cell: Floats
    """(queries, cells): the influence of a row of each cell that pays the cell's mean reward."""
    allowance: Floats
    bound: Floats
    untried: Floats
    """(queries, pairs): the share of the future that hangs on each untried pair."""
    error: Floats
    """The standard error."""


class TabularModel(Model):
    """A pair is a state and an action of the target; a cell is a pair and the state that follows.

    `used` marks the rows to fit on.
    """

    def __init__(self, timeline: Timeline, target: Target, used: Bools | None = None) -> None:
        self.timeline, self._target = timeline, target
        self._size = len(timeline.log.labels)
        self._weights = timeline.row_weights if used is None else timeline.row_weights * used
        self._find_pairs()
        self._count_cells()
        extremes = self._solve_within_horizon() if timeline.layers else self._solve_for_ever()
        self._v, self._q = self._with_typical(*extremes)
        work = (len(self._cell_pair) + len(self._tries) + self._size) * (timeline.layers or 1)
        self.most_states = _MOST_WORK // (10 * work) + 1 if self._size <= _DENSE_STATES else 10

    def _find_pairs(self) -> None:
        log, table = self.timeline.log, self._target.expected
        # A last column takes what the target does that the log has no name for.
        table = np.column_stack([table, np.where(table.sum(1) < 1 - 1e-6, 1 - table.sum(1), 0)])
        self._width = table.shape[1]
        if self.timeline.deadline:
            table = np.hstack([table, table])
        self._state, self._action = np.nonzero(table)
        self._chance = table[self._state, self._action]
        index = np.full(table.shape, -1)
        index[self._state, self._action] = np.arange(len(self._state))
        column = self._target.taken + self._width * self.timeline.final
        self.strata = log.state.astype(np.int64) * table.shape[1] + column
        self._row_pair = index.ravel()[self.strata]

    def _count_cells(self) -> None:
        log, pairs = self.timeline.log, len(self._state)
        self._rows = rows = np.flatnonzero((self._row_pair >= 0) & (self._weights > 0))
        # The state after a termination is one past the last, and is worth 0.
        self._following = np.where(log.terminated, self._size, log.next_state)
        self._row_cell, keys = pd.factorize(
            self._row_pair[rows] * (self._size + 1) + self._following[rows]
        )
        self._cell_pair, self._cell_next = np.divmod(keys, self._size + 1)
        weights, reward = self._weights[rows], log.reward[rows]
        self._counts = np.bincount(self._row_cell, weights, len(keys))
        self._cell_reward = np.bincount(self._row_cell, weights * reward, len(keys)) / self._counts
        self._noise = _without_rounding(reward - self._cell_reward[self._row_cell], reward)
        self._noise_squares = np.bincount(
            self._row_cell, weights * (self._noise / self.timeline.unit) ** 2, len(keys)
        )
        self._tries = np.bincount(self._cell_pair, self._counts, pairs)
        self._per_try = np.divide(1, self._tries, out=np.zeros(pairs), where=self._tries > 0)
        self._share = self._counts * self._per_try[self._cell_pair]
        self._reward = np.bincount(self._cell_pair, self._share * self._cell_reward, pairs)
        self._onward = sparse.csr_array(
            (self.timeline.gamma * self._share, (self._cell_pair, self._cell_next)),
            shape=(pairs, self._size + 1),
        )

    @functools.cached_property
    def _policies(self) -> list[Sparse]:
        """The (states + 1, pairs) chances before the deadline, and at it."""
        entries, shape = (self._state, np.arange(len(self._state))), len(self._state)
        return [
            sparse.csr_array((self._chance * block, entries), shape=(self._size + 1, shape))
            for block in (self._action < self._width, self._action >= self._width)
        ]

    def _at_deadline(self, layer: int) -> bool:
        return bool(self.timeline.layers) and layer + 1 == self.timeline.deadline

    def _paid(self, layer: int) -> Floats:
        """(pairs, 2): the mean reward, or for an untried pair its worst and its best value."""
        unknown = self.timeline.value_range(layer)
        return np.where(self._tries[:, None] > 0, self._reward[:, None], unknown)

    @functools.cached_property
    def _solve(self) -> Callable[[Floats, bool], Floats]:
        return _solver(sparse.eye_array(self._size + 1) - self._policies[0] @ self._onward)

    def _solve_for_ever(self) -> tuple[Floats, Floats]:
        v = self._solve(self._policies[0] @ self._paid(0), False)
        return np.stack([v, v]), (self._paid(0) + self._onward @ v)[None]

    def _solve_within_horizon(self) -> tuple[Floats, Floats]:
        layers, pairs = self.timeline.layers or 0, len(self._tries)
        limits.require_memory(5 * layers * pairs, "The values at each step", "Shorten the horizon.")
        v, q = np.zeros((layers + 1, self._size + 1, 2)), np.zeros((layers, pairs, 2))
        for layer in reversed(range(layers)):
            q[layer] = self._paid(layer) + self._onward @ v[layer + 1]
            v[layer] = self._policies[self._at_deadline(layer)] @ q[layer]
        return v, q

    def _with_typical(self, v: Floats, q: Floats) -> tuple[Floats, Floats]:
        """Adds the values if what was never tried is worth as much as the log's mean state."""
        worst, best = self.timeline.value_range()
        visits = np.bincount(self.timeline.log.state, self._weights, self._size + 1)
        visits[np.abs(v[0]).min(axis=1) > ENDLESS * np.abs(self._reward).max()] = 0
        low, high = visits @ v[0] / max(visits.sum(), 1)
        known = (best - worst) - (high - low)
        mix = np.clip((low - worst) / known, 0, 1) if known > 1e-9 * (best - worst) else 0.5
        v, q = (np.concatenate([x[..., :1] + mix * np.diff(x), x], axis=-1) for x in (v, q))
        return v, q

    def values(self, state: Ints, step: Ints | int = 0) -> Floats:
        return np.asarray(self._v[np.minimum(step, len(self._v) - 1), state, _TYPICAL])

    def errors(self) -> Floats:
        line = self.timeline
        onward = line.gamma * self.values(self._following, line.layer + 1)
        expected = self._q[line.layer, self._row_pair, _TYPICAL]
        # A value near 0 may be a mix of the worst and the best, and so have their rounding.
        extreme = np.abs(self._q).max(axis=2)[line.layer, self._row_pair]
        size = np.abs(expected) + line.unit + extreme / 100
        errors = _without_rounding(line.log.reward + onward - expected, size)
        return np.where((self._row_pair >= 0) & ~line.blind, errors, 0)

    def unexplained(self, amounts: Floats) -> Floats:
        pair = self._row_pair[self._rows]
        totals = np.bincount(pair, (self._weights * amounts)[self._rows], len(self._tries))
        return np.asarray(amounts - (totals * self._per_try)[self._row_pair])

    def _occupancies(self, entering: Mapping[int, Floats]) -> Iterator[tuple[int, Floats]]:
        """Each layer's discounted (pairs, queries) occupancy. `entering` is by step and state."""
        if not self.timeline.layers:
            states = self._solve(sum(entering.values(), np.zeros(1)), True)
            yield 0, self._policies[0].T @ _without_rounding(states, states.max(axis=0) * 1e-3)
            return
        states = np.zeros_like(next(iter(entering.values())))
        spreads, onward = [policy.T.tocsr() for policy in self._policies], self._onward.T.tocsr()
        for layer in range(min(entering), self.timeline.layers):
            pairs = spreads[self._at_deadline(layer)] @ (states + entering.get(layer, 0))
            yield layer, pairs
            states = onward @ pairs

    @functools.cached_property
    def _extreme_targets(self) -> Floats:
        """(layers, 2): the least and the most that r + γV(s′) is on any row."""
        line, rows = self.timeline, np.flatnonzero((self._weights > 0) & ~self.timeline.final)
        reward, following = line.log.reward[rows], self._following[rows]
        least, most = np.full(self._size + 1, np.inf), np.full(self._size + 1, -np.inf)
        np.minimum.at(least, following, reward)
        np.maximum.at(most, following, reward)
        if line.reward_range:
            least[:], most[:] = line.reward_range
        elif line.may_terminate:
            least[-1], most[-1] = min(least[-1], 0), max(most[-1], 0)
        onward = line.gamma * self._v[1:, :, _TYPICAL]
        onward[np.abs(onward) > ENDLESS * np.abs(line.log.reward).max()] = 0
        extremes = np.column_stack([(least + onward).min(axis=1), (most + onward).max(axis=1)])
        if self._at_deadline(len(extremes) - 1):
            extremes[-1] = line.value_range(len(extremes) - 1)
        return extremes

    def _errors_of(self, entering: Mapping[int, Floats]) -> _Errors:
        line, pair = self.timeline, self._cell_pair
        count, pairs = next(iter(entering.values())).shape[1], len(self._tries)
        columns = 3 if (self._tries == 0).any() else 1
        occupancy, untried, acted = np.zeros((3, count, pairs))
        room, cells = np.zeros((2, count, pairs)), np.zeros((columns, count, len(pair)))
        for layer, by_pair in self._occupancies(entering):
            d, q = by_pair.T, self._q[layer].T
            targets = self._cell_reward + line.gamma * self._v[layer + 1, self._cell_next].T
            cells += d[:, pair] * _without_rounding(targets - q[:, pair], targets)[:columns, None]
            room += d * np.abs(self._extreme_targets[layer, :, None] - q[_TYPICAL])[:, None]
            acted += d * (q[_TYPICAL] - self._v[layer, self._state, _TYPICAL])
            occupancy += d
            untried += d * float(line.span(line.left(layer)) / line.span(line.left()))
        variances = np.array([self._variance(occupancy, each) for each in cells])
        value = sum(
            weights.T @ self._v[min(step, len(self._v) - 1)] for step, weights in entering.items()
        )
        # A pair's next outcome may be unlike all that it has had, with a chance of 1/(N + 1).
        unseen = 2 * (room * (self._tries > 0) / (self._tries + 1)).max(axis=2, initial=0).T
        hidden = variances[0] * self._hidden_share(occupancy) + self._policy_variance(
            acted / line.unit
        )
        allowance = np.hypot(unseen, Z * line.unit * np.sqrt(hidden)[:, None])
        bound = np.abs(np.asarray(value)[:, [_WORST, _BEST]] - np.asarray(value)[:, [_TYPICAL]])
        if columns > 1:  # how often the target reaches an untried pair is itself an estimate
            bound += Z * line.unit * np.maximum(np.sqrt(variances[1:]) - np.sqrt(variances[0]), 0).T
        untried *= self._tries == 0
        bound[untried.sum(axis=1) == 0] = 0
        return _Errors(
            occupancy,
            cells[0] * self._scale[pair],
            allowance,
            bound,
            untried,
            line.unit * np.sqrt(variances[0]),
        )

    @functools.cached_property
    def _scale(self) -> Floats:
        """1/√(N(N − 1)), so that the squares of a pair's own residuals give its variance."""
        return np.asarray(self._per_try * np.sqrt(self._tries / np.maximum(self._tries - 1, 0.5)))

    def _variance(self, occupancy: Floats, cells: Floats) -> Floats:
        """In the timeline's unit, squared."""
        scale = self._scale[self._cell_pair] ** 2
        rewards = occupancy[:, self._cell_pair] ** 2 @ (scale * self._noise_squares)
        return np.asarray((cells / self.timeline.unit) ** 2 @ (scale * self._counts) + rewards)

    def _hidden_share(self, occupancy: Floats) -> Floats:
        """A pair tried once shows no noise, so it is taken to be as noisy as the others."""
        load, once = occupancy**2 * self._per_try, self._tries < 1.5
        return np.asarray(load @ once / np.maximum(load @ ~once, 1e-300))

    def _policy_variance(self, advantages: Floats) -> Floats:
        """What comes of knowing the target's probabilities only from a number of its draws."""
        draws = self._target.draws
        if draws is None:
            return np.zeros(len(advantages))
        return np.asarray(advantages**2 @ (1 / (self._chance * np.maximum(draws, 1)[self._state])))

    def answer(self, query: Query) -> Answer:
        steps = query.step if self.timeline.layers else np.zeros_like(query.step)
        entering: dict[int, Array] = {
            step: np.bincount(query.state[at], query.weight[at], self._size + 1)[:, None]
            for step, at in pd.Series(steps).groupby(steps).indices.items()
        }
        found = self._errors_of(entering)
        occupancy, pair, rows = found.occupancy[0], self._row_pair[self._rows], self._rows
        influence, weights = np.zeros((2, len(self._weights)))
        weights[rows] = (occupancy * self._per_try)[pair]
        influence[rows] = found.by_cell[0][self._row_cell]
        influence[rows] += (occupancy * self._scale)[pair] * self._noise
        rare = (self._tries > 0) & (self._tries < FEWEST_VISITS)
        barely = rare * np.abs(occupancy) / max(np.abs(occupancy).sum(), 1e-300)
        return Answer(
            float(query.weight @ self.values(query.state, query.step)),
            influence * self._weights,
            weights * self._weights,
            found.allowance[0],
            found.bound[0],
            float(np.abs(found.untried).sum()),
            float(barely.sum()),
            self._gaps(np.abs(found.untried[0])) + self._gaps(barely),
        )

    def _gaps(self, shares: Floats) -> list[Gap]:
        largest = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_GAPS)]
        places = self.timeline.log.labels[self._state[largest]].tolist()
        return [
            Gap(place, self._action_name(pair), round(self._tries[pair]), float(shares[pair]))
            for place, pair in zip(places, largest, strict=True)
        ]

    def _action_name(self, pair: int) -> object:
        final, action = divmod(int(self._action[pair]), self._width)
        name = self._target.action_name(action)
        return f"{name}, at the last step" if final else name

    def reaches(self, states: Ints) -> Floats:
        parts = []
        for part in np.array_split(states, 1 + len(states) * len(self._cell_pair) // 10**6):
            found = self._errors_of({0: one_hot(part, self._size + 1).T.toarray()})
            sampling = Z * found.error[:, None]
            parts.append(np.hypot(sampling, found.allowance) + found.bound)
        return np.vstack(parts)


def _without_rounding(differences: Floats, size: Floats) -> Floats:
    return np.where(np.abs(differences) > 1e-11 * np.abs(size), differences, 0.0)


def _solver(system: Sparse) -> Callable[[Floats, bool], Floats]:
    """From columns b, and whether to transpose, to the solution of system·x = b."""
    if system.shape[0] <= _DENSE_STATES:
        factors = linalg.lu_factor(system.toarray(), check_finite=False)
        return lambda columns, transposed: linalg.lu_solve(factors, columns, int(transposed))
    factorised = functools.cache(lambda: splu(sparse.csc_array(system)))

    def solve(columns: Floats, transposed: bool) -> Floats:
        # GMRES is quick where states mix well, which is where LU factors would fill in.
        matrix, solved = system.T if transposed else system, []
        for column in columns.T:
            solution, failed = gmres(matrix, column, rtol=1e-11, restart=40, maxiter=5)
            if failed:
                return np.asarray(factorised().solve(columns, "T" if transposed else "N"))
            solved.append(solution)
        return np.column_stack(solved)

    return solve
