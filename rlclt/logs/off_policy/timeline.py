"""A log's rows in time: their episodes and steps, and the horizon that the value is taken over."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import spatial

from rlclt.base.types import Bools, Floats, Ints
from rlclt.logs import tails
from rlclt.logs.log import Ending, Log, coordinates_of
from rlclt.logs.off_policy.regions import regions_of
from rlclt.logs.returns import RewardRange, clock_of, discounts, episode_returns, lengths_of
from rlclt.tables.cells import NO_LABEL

FEWEST_EPISODES = 20
_BLOCKS = 64
_DEADLINE_CHANCE = 1e-4
_NEIGHBOURS = 10
_MOST_REGIONS, _ROWS_A_REGION = 64, 100
# γ = 1 is taken as this, so that a target that never finishes has a huge value, not a singular one.
_LONGEST_DISCOUNT = 1 - 1e-9
ENDLESS = 1e7
"""An expected number of steps that only that stand-in for γ = 1 gives."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """What every off-policy estimate of one log shares."""

    log: Log
    discount: float
    requested_horizon: int | None = None
    reward_range: tuple[float, float] | None = None

    @functools.cached_property
    def episode(self) -> Ints:
        return np.cumsum(self.log.begins) - 1

    @functools.cached_property
    def step(self) -> Ints:
        """Each row's place in its episode, from 0."""
        return clock_of(self.log)

    @functools.cached_property
    def lengths(self) -> Ints:
        return lengths_of(self.log)

    @functools.cached_property
    def timed(self) -> Bools:
        """The rows whose step is known, since their episode's start is."""
        return self.log.real_starts[self.episode]

    @functools.cached_property
    def starts(self) -> Ints:
        """The rows that follow a reset."""
        return self.log.firsts[self.log.real_starts]

    @functools.cached_property
    def points(self) -> Floats:
        return coordinates_of(self.log.labels)

    @functools.cached_property
    def regions(self) -> Ints:
        """Each state's region. Regions have about as many rows each."""
        most = min(len(self.log) // _ROWS_A_REGION, _MOST_REGIONS)
        return regions_of(self.points, self.log.state, most)

    @functools.cached_property
    def episodic(self) -> bool:
        """Whether the episodes are many and short enough to be the independent units."""
        return len(self.lengths) >= FEWEST_EPISODES and self.lengths.max() < len(self.log) / 4

    def by_unit(self, amounts: Floats) -> Floats:
        """Sums by episode or else by block of rows, which the TD errors leave uncorrelated."""
        blocks = np.unique(np.arange(_BLOCKS) * len(self.log) // _BLOCKS)
        return np.add.reduceat(amounts, self.log.firsts if self.episodic else blocks)

    @functools.cached_property
    def deadline(self) -> int | None:
        """The length at which every episode terminates, where the observations do not say why.

        A model without a clock would take such an end for a hazard of every step.
        """
        log, real = self.log, self.log.real_starts
        if not (real.any() and log.has_states):
            return None
        longest = int(self.lengths[real].max())
        final = log.lasts[real & (self.lengths == longest) & (log.endings != Ending.CUT_SHORT)]
        if len(final) < 2 or not log.terminated[final].all():
            return None
        # The longest episode has to end somewhere, so the least likely end is no evidence.
        chances = np.sort(self._termination_rates(final[:1_000]))[1:]
        return longest if np.log(chances).sum() < np.log(_DEADLINE_CHANCE) else None

    def _termination_rates(self, rows: Ints) -> Floats:
        """How often the log terminates from the state and action of each of `rows`."""
        log = self.log
        if not log.continuous:
            key = log.state.astype(np.int64)
            if log.action is not None and not log.continuous_actions:
                key = key * (int(log.action.max()) + 1) + log.action
            ends, visits = np.bincount(key, log.terminated), np.bincount(key)
            return np.asarray(ends[key[rows]] / visits[key[rows]])
        sample = np.union1d(rows[:200], np.arange(0, len(log), -(-len(log) // 50_000)))
        scale = np.where(np.ptp(log.labels, axis=0) > 0, log.labels.std(axis=0), 1)
        tree = spatial.KDTree(log.labels[log.state[sample]] / scale)
        near = tree.query(log.labels[log.state[rows[:200]]] / scale, min(_NEIGHBOURS, len(sample)))
        rates = log.terminated[sample][near[1]].mean(axis=1).clip(1 / _NEIGHBOURS, 1)
        # At the edge of a goal half of the neighbours go on, and a deadline is not the reason.
        earlier = (
            self.timed & (self.step >= self.step[rows[0]] - 5) & (self.step < self.step[rows[0]])
        )
        hazard = (log.terminated[earlier].sum() + 1) / (earlier.sum() + 2)
        return np.asarray(np.where((rates.mean() > 0.5) | (hazard > 0.15), 1.0, rates))

    @functools.cached_property
    def horizon(self) -> int | None:
        """How many steps' rewards the value counts; None for all."""
        limits = [limit for limit in (self.requested_horizon, self.deadline) if limit]
        return min(limits, default=None)

    @functools.cached_property
    def layers(self) -> int | None:
        """The horizon, unless the discount leaves nothing of what lies beyond it."""
        return self.horizon if self.horizon and self.discount**self.horizon > 1e-13 else None

    @functools.cached_property
    def gamma(self) -> float:
        return self.discount if self.layers else min(self.discount, _LONGEST_DISCOUNT)

    @functools.cached_property
    def final(self) -> Bools:
        """The rows at the deadline. They may pay differently, so a model keeps them apart."""
        return np.asarray(self.timed & (self.step + 1 == (self.deadline or 0)))

    @functools.cached_property
    def layer(self) -> Ints:
        """The step whose values each row is judged against."""
        return self.step % self.layers if self.layers else np.zeros(len(self.log), dtype=np.int64)

    @functools.cached_property
    def discounts(self) -> Floats:
        """γ^step, and 0 past the horizon."""
        return discounts(self.discount, int(self.lengths.max()), self.horizon)[self.step]

    @functools.cached_property
    def blind(self) -> Bools:
        """The rows that go on to a state that the log does not have."""
        return np.asarray(~self.log.terminated & (self.log.next_state == NO_LABEL))

    @functools.cached_property
    def row_weights(self) -> Floats:
        """How much each row counts in a model.

        Blind rows cannot count. Dropping them alone would make ends look commoner than they are,
        so the terminations of the same step lose the same share.
        """
        if not self.blind.any():
            return np.ones(len(self.log))
        ended = self.log.terminated
        lost = np.bincount(self.step, self.blind) / np.bincount(self.step, ~ended).clip(1)
        return np.where(ended & ~self.final, 1 - lost[self.step], 1.0 * ~self.blind)

    def span(self, steps: Floats | float) -> Floats:
        """Σ γ^k over that many steps."""
        count = np.asarray(steps, dtype=np.float64)
        return count if self.gamma == 1 else (1 - self.gamma**count) / (1 - self.gamma)

    def left(self, step: Ints | int = 0) -> Floats:
        """The steps from `step` to the horizon."""
        return np.maximum((self.layers or np.inf) - np.asarray(step, dtype=np.float64), 0)

    @functools.cached_property
    def may_terminate(self) -> bool:
        """False only where the deadline is the one end that the log has."""
        return self.deadline is None or bool((self.log.terminated & ~self.final).any())

    @functools.cached_property
    def unit(self) -> float:
        """A size to divide by before squaring, so that tiny rewards do not underflow."""
        return float(np.abs(self.log.reward).max()) or 1.0

    @functools.cached_property
    def pareto_k(self) -> float:
        returns = episode_returns(self.log, self.discount)
        return tails.tail_shape(self.log.reward, returns, self.discount)

    @property
    def heavy_tailed(self) -> bool:
        return self.pareto_k > tails.HEAVY

    @functools.cached_property
    def _rewards(self) -> RewardRange:
        given = self.reward_range
        return RewardRange.seen(self.log) if given is None else RewardRange(given, given)

    def value_range(self, step: Ints | int = 0) -> Floats:
        """(…, 2): the worst and the best value from `step` on.

        Without a `reward_range`, that assumes that no step pays outside the rewards seen.
        """
        left = self.left(step)
        bounds = np.stack(self._rewards.bounds(self.gamma, left), axis=-1)  # type: ignore[arg-type]
        return np.asarray(bounds * (left > 0)[..., None])
