"""The model of a log with features: Q(s, a) = (ψ(a) ⊗ φ(s))·θ, by LSTD with the target's action.

ψ(a) marks a discrete action, or holds polynomials in a continuous one. Where the target is known
only by its probabilities of the logged actions, ψ is 1 and each row is weighted by their ratio.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import linalg, spatial

from rlclt.base import limits
from rlclt.base.linalg import dense
from rlclt.base.normal import Z
from rlclt.base.types import Bools, Floats, Ints, Matrix
from rlclt.logs.off_policy.models import FEWEST_VISITS, Answer, Gap, Model, Query
from rlclt.logs.off_policy.regions import regions_of
from rlclt.logs.off_policy.targets import Target
from rlclt.logs.off_policy.timeline import Timeline

_CHUNK_ENTRIES = 2**21
# No logged row has a leverage above 1, so this is well outside of what the log has.
_EXTRAPOLATING = 4.0
_RIDGE = 1e-9
_MOST_COMPARED = 5_000
# In standard deviations of the logged actions.
_SMALLEST_HOLE = 0.2


class FeatureModel(Model):
    """`features` has a row for each of the log's states, and `used` marks the rows to fit on."""

    most_states = 50

    def __init__(
        self, timeline: Timeline, target: Target, features: Matrix, used: Bools | None = None
    ) -> None:
        self.timeline, self._target, self._features = timeline, target, features
        log, self._blocks = timeline.log, 2 if timeline.deadline else 1
        self._weights = timeline.row_weights * (1 if used is None else used)
        if target.by_ratios:
            self._weights = self._weights * target.ratios(log)
        self._going = ~log.terminated & ~timeline.blind
        self._following = np.where(self._going, log.next_state, 0)
        self._taken = self._in_block(target.taken_features(), timeline.final)
        self._size = features.shape[1] * self._taken.shape[1]
        limits.require_within(self._size, limits.MAX_FEATURES, "features × actions", "Use fewer.")
        self._fit()

    def _in_block(self, actions: Floats, final: Bools | bool) -> Floats:
        """With a deadline, the last step has parameters of its own."""
        if self._blocks == 1:
            return actions
        last = np.reshape(final, (-1, 1))
        return np.hstack([actions * ~last, actions * last])

    def _rows(self, state: Ints, actions: Floats) -> Floats:
        products = actions[:, :, None] * dense(self._features[state])[:, None, :]
        return products.reshape(len(state), self._size)

    def _expected(self, state: Ints, final: bool = False) -> Floats:
        return self._rows(state, self._in_block(self._target.expected[state], final))

    def _chunks(self, count: int) -> Iterator[slice]:
        size = max(_CHUNK_ENTRIES // self._size, 1)
        return (slice(first, first + size) for first in range(0, count, size))

    def _fit(self) -> None:
        line, log = self.timeline, self.timeline.log
        gram, paid = np.zeros((self._size, self._size)), np.zeros(self._size)
        onward = np.zeros((self._blocks, self._size, self._size))
        for rows in self._chunks(len(log)):
            here = self._rows(log.state[rows], self._taken[rows])
            weighted = here.T * self._weights[rows]
            gram += weighted @ here
            paid += weighted @ log.reward[rows]
            weighted *= line.gamma * self._going[rows]
            for block in range(self._blocks):
                onward[block] += weighted @ self._expected(self._following[rows], bool(block))
        scale = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), max(np.diag(gram).max(), 1)))
        sizes, axes = linalg.eigh(gram / np.outer(scale, scale))
        self._whitening = axes / np.sqrt(np.maximum(sizes, _RIDGE)) / scale[:, None]
        # In this basis the rows are orthonormal. It leaves out what the log does not span.
        self._basis = self._whitening[:, sizes > _RIDGE]
        self._onward, paid = self._basis.T @ onward @ self._basis, self._basis.T @ paid
        if line.layers:
            theta = np.zeros((line.layers + 1, len(paid)))
            with np.errstate(over="ignore", invalid="ignore"):
                for layer in reversed(range(line.layers)):
                    theta[layer] = paid + self._onward[self._last(layer + 1)] @ theta[layer + 1]
        else:
            self._inverse = np.linalg.pinv(np.eye(len(paid)) - self._onward[0], rcond=1e-13)
            theta = np.tile(self._inverse @ paid, (2, 1))
        self._theta = np.nan_to_num(theta).clip(-1e100, 1e100) @ self._basis.T

    def _last(self, layer: int) -> int:
        """1 at the deadline's step, and otherwise 0."""
        return int(bool(self.timeline.layers) and layer + 1 == self.timeline.deadline)

    def _on_rows(self, theta: Floats, rows: slice | Ints = slice(None)) -> Floats:
        by_action = self._features[self.timeline.log.state[rows]] @ self._shaped(theta)
        return np.asarray((by_action * self._taken[rows]).sum(axis=1))

    def _shaped(self, theta: Floats) -> Floats:
        return theta.reshape(-1, self._features.shape[1]).T

    def _by_layer(self, step: Ints) -> Iterator[tuple[int, Ints]]:
        layer = np.minimum(step, self.timeline.layers or 0)
        order = np.argsort(layer, kind="stable")
        distinct, firsts = np.unique(layer[order], return_index=True)
        return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)

    def values(self, state: Ints, step: Ints | int = 0) -> Floats:
        values = np.zeros(len(state))
        for layer, at in self._by_layer(np.broadcast_to(step, len(state))):
            chances = self._in_block(self._target.expected[state[at]], bool(self._last(layer)))
            by_action = self._features[state[at]] @ self._shaped(self._theta[layer])
            values[at] = (by_action * chances).sum(axis=1)
        return values

    def _errors_at(self, layer: int, rows: slice | Ints = slice(None)) -> Floats:
        onward = self.values(self._following[rows], layer + 1) * self._going[rows]
        expected = self._on_rows(self._theta[layer], rows)
        errors = self.timeline.log.reward[rows] + self.timeline.gamma * onward - expected
        errors[np.abs(errors) < 1e-8 * max(np.abs(expected).max(), self.timeline.unit)] = 0
        return np.asarray(errors * ~self.timeline.blind[rows])

    def errors(self) -> Floats:
        errors = np.zeros(len(self._weights))
        for layer, rows in self._by_layer(self.timeline.layer):
            errors[rows] = self._errors_at(layer, rows)
        return errors

    def unexplained(self, amounts: Floats) -> Floats:
        spread = self._taken * (self._weights * amounts)[:, None]
        totals = np.ravel(self._features[self.timeline.log.state].T @ spread, order="F")
        return amounts - self._on_rows(self._basis @ (self._basis.T @ totals))

    def _leverages(self, state: Ints, actions: Floats) -> Floats:
        parts = (self._rows(state[at], actions[at]) for at in self._chunks(len(state)))
        return np.concatenate([((part @ self._whitening) ** 2).sum(axis=1) for part in parts])

    @functools.cached_property
    def _inflation(self) -> Floats:
        """A fit shrinks the residual of a row with leverage h by √(1 − h)."""
        leverage = self._weights * self._leverages(self.timeline.log.state, self._taken)
        return np.asarray((1 - leverage.clip(0, 0.99)) ** -0.5)

    def _sensitivities(self, query: Query) -> Iterator[tuple[int, Floats]]:
        """For each layer, the parameters of the weight that a row's TD error has in the answer."""
        entering = {}
        for layer, at in self._by_layer(query.step):
            chances = self._in_block(
                self._target.expected[query.state[at]], bool(self._last(layer))
            )
            total = self._features[query.state[at]].T @ (chances * query.weight[at, None])
            entering[layer] = np.ravel(total, order="F") @ self._basis
        if not self.timeline.layers:
            yield 0, self._basis @ (entering[0] @ self._inverse)
            return
        carried = np.zeros(self._basis.shape[1])
        for layer in range(min(entering), self.timeline.layers):
            carried = carried + entering.get(layer, 0)
            yield layer, self._basis @ carried
            carried = (carried @ self._onward[self._last(layer + 1)]).clip(-1e40, 1e40)

    def answer(self, query: Query) -> Answer:
        influence, weights = np.zeros((2, len(self._weights)))
        for layer, parameters in self._sensitivities(query):
            weight = self._on_rows(parameters) * self._weights
            influence += weight * self._errors_at(layer)
            weights += weight
        arriving = np.zeros(len(self.timeline.regions))
        np.add.at(arriving, query.state, np.abs(query.weight))
        onward = self.timeline.gamma * np.abs(weights) * self._going
        arriving += np.bincount(self._following, onward, len(arriving))
        mass = np.abs(query.weight).sum()
        untried = min(float(arriving @ self._missing.sum(axis=1)), mass)
        barely = self._by_region(arriving, self._chances) / arriving.sum()
        barely *= (self._tries > 0) & (self._tries < FEWEST_VISITS)
        never = self._by_region(arriving, self._missing)
        never *= untried / max(never.sum(), 1e-300)
        # As for a table: one more row may be as far off as the farthest seen.
        errors, typical = (
            self.errors(),
            np.linalg.norm(weights) ** 2 / max(np.abs(weights).sum(), 1e-300),
        )
        return Answer(
            float(query.weight @ self.values(query.state, query.step)),
            influence * self._inflation,
            weights,
            np.hypot(2 * typical * np.abs([errors.min(), errors.max()]), self._drawn(query)),
            np.full(2, untried * np.ptp(self.timeline.value_range())),
            untried,
            float(barely.sum()),
            self._gaps(never, tried=False) + self._gaps(barely, tried=True),
        )

    def _drawn(self, query: Query) -> float:
        """Room for knowing a random agent's first action only from a number of its draws.

        A state with one draw is among the log's own, whose spread already shows that noise.
        """
        draws = self._target.draws
        if draws is None:
            return 0.0
        chances = self._target.expected[query.state]
        q = (self._features[query.state] @ self._shaped(self._theta[0]))[:, : chances.shape[1]]
        q = q / self.timeline.unit
        spread = (chances * (q - (chances * q).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
        return float(
            Z
            * self.timeline.unit
            * np.sqrt(query.weight**2 @ (spread / np.maximum(draws[query.state] - 1, 1)))
        )

    @functools.cached_property
    def _chances(self) -> Floats:
        """(states, kinds): the target's chance of each action, or 1 where they are not discrete."""
        return (
            self._target.expected
            if self._target.discrete
            else np.ones((len(self.timeline.regions), 1))
        )

    @functools.cached_property
    def strata(self) -> Ints:  # type: ignore[override]
        log, kind = self.timeline.log, self._target.taken * self._target.discrete
        if self._target.points is not None:
            kind = regions_of(np.asarray(log.action_labels), self._target.taken, 4)[log.action]
        return np.asarray(
            (self.timeline.regions[log.state] * (kind.max() + 1) + kind) * 2 + self.timeline.final
        )

    @functools.cached_property
    def _tries(self) -> Floats:
        """(regions, kinds)"""
        tries = np.zeros((self.timeline.regions.max() + 1, self._chances.shape[1]))
        kind = self._target.taken * self._target.discrete
        np.add.at(tries, (self.timeline.regions[self.timeline.log.state], kind), 1)
        return tries

    @functools.cached_property
    def _missing(self) -> Floats:
        """(states, kinds): the chance of an action that the log has not tried near that state."""
        log, target, every = self.timeline.log, self._target, np.arange(len(self.timeline.regions))
        untried = (self._tries == 0)[self.timeline.regions] * 1.0
        if target.points is not None:
            untried[:, 0] = self._share_outside(target.points)
        elif target.by_ratios:
            untried[:] = _shortfall(target.ratios(log))
        elif log.action_prob is not None:  # where one action was certain, the others had no chance
            certain = np.flatnonzero(log.action_prob > 1 - 1e-9)
            untried[log.state[certain]] = 1
            untried[log.state, target.taken] = 0
        leverage = self._leverages(every, self._in_block(target.expected, False))
        if target.discrete:
            leverage *= ~(untried * self._chances).any(axis=1)
        return np.asarray(
            np.where((leverage > _EXTRAPOLATING)[:, None], 1, untried) * self._chances
        )

    def _share_outside(self, points: Floats) -> Floats:
        """Of the (states, draws, axes) actions, the share outside the range of those logged nearby,
        or in a hole among all that were logged.
        """
        log = self.timeline.log
        taken, place = np.asarray(log.action_labels)[log.action], self.timeline.regions[log.state]
        low, high = np.full((2, len(self._tries), taken.shape[1]), np.inf) * [[[1]], [[-1]]]
        np.minimum.at(low, place, taken)
        np.maximum.at(high, place, taken)
        margin = (high - low).clip(0) / 8 + 1e-6 * np.abs(taken).max()
        low, high = (
            (low - margin)[self.timeline.regions, None],
            (high + margin)[self.timeline.regions, None],
        )
        outside = ((points < low) | (points > high)).any(axis=2)
        return np.asarray(
            (outside | _in_a_hole(points, np.asarray(log.action_labels))).mean(axis=1)
        )

    def _by_region(self, arriving: Floats, chances: Floats) -> Floats:
        totals = np.zeros(self._tries.shape)
        np.add.at(totals, self.timeline.regions, arriving[:, None] * chances)
        return totals

    def _gaps(self, shares: Floats, tried: bool) -> list[Gap]:
        gaps = []
        for region, kind in np.argwhere(shares > 0):
            centre = np.median(self.timeline.points[self.timeline.regions == region], axis=0)
            place = f"near ({', '.join(f'{x:.3g}' for x in centre)})"
            action = self._target.action_name(kind) if self._target.discrete else ""
            tries = int(self._tries[region, kind]) if tried else 0
            gaps.append(Gap(place, action, tries, float(shares[region, kind])))
        return sorted(gaps, key=lambda gap: -gap.share)


def _in_a_hole(points: Floats, logged: Floats) -> Bools:
    """Whether each point is much farther from the logged ones than those are from each other."""
    scale = np.where(np.ptp(logged, axis=0) > 0, logged.std(axis=0), 1)
    sample = logged[:: -(-len(logged) // _MOST_COMPARED)] / scale
    tree = spatial.KDTree(sample)
    usual = np.quantile(tree.query(sample, 2)[0][:, 1], 0.95) if len(sample) > 20 else 0
    reach = max(2 * usual, _SMALLEST_HOLE)
    # A near enough neighbour settles it, so the search need not find the very nearest.
    return np.asarray(
        np.isinf(tree.query(points / scale, eps=1, distance_upper_bound=2 * reach)[0])
    )


def _shortfall(ratios: Floats) -> float:
    """Ratios have a mean of 1, less the target's chance of actions that are never taken."""
    short = 1 - ratios.mean()
    return float(short) if short > 3 * ratios.std() / np.sqrt(len(ratios)) + 1e-6 else 0.0
