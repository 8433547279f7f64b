"""Everything that one log says about its policy's values. Each part is computed when asked for."""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.errors import RlcltError, UnstableError
from rlclt.base.normal import LEVEL
from rlclt.base.types import Array, Bools, Ints, Matrix, Sparse
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs import tails
from rlclt.logs.average_reward import average_reward
from rlclt.logs.drift import drift
from rlclt.logs.estimates import Estimate, Intervals, Reason
from rlclt.logs.features import log_features, observations_like
from rlclt.logs.fits import Fit
from rlclt.logs.groups import ReturnUnits
from rlclt.logs.log import Ending, Log
from rlclt.logs.markov_check import Check, check_model
from rlclt.logs.means import FEWEST_EPISODES
from rlclt.logs.model import Model
from rlclt.logs.returns import RewardRange, episode_returns, lengths_of
from rlclt.logs.samples import ReturnSample
from rlclt.logs.seeds import share_luck
from rlclt.logs.start import Episodes
from rlclt.logs.states import (
    Basis,
    FromModel,
    FromReturns,
    StateValues,
    Stretched,
    Withheld,
    picks_of,
    returns_near,
)
from rlclt.problems.choices import FeaturesLike, IntervalLike
from rlclt.problems.steps.base import Request
from rlclt.problems.steps.resolving import ScheduleLike

_STARTS_SHOWN = 10
_MOST_SHOWN = 1_000
# Nearby returns cannot mend the value at a point, so a short log's features need not be refuted.
_SUSPECT = 0.1
# A table of more states than this is fitted only if the average state has a few visits.
_SMALL_TABLE, _VISITS_A_STATE = 500, 3
# A reward that comes one time in ten shows in this many visits, 95% of the time.
_VISITS_FOR_RANDOM_REWARDS = 29


@dataclass(frozen=True)
class Options:
    """What is asked of each log. `estimate` explains them."""

    gamma: float
    features: FeaturesLike | None = None
    method: IntervalLike = defaults.INTERVAL
    schedule: ScheduleLike | Request = defaults.SCHEDULE
    seed: int = 0
    horizon: int | None = None
    reward_range: tuple[float, float] | None = None
    algorithm: Plugin | None = None
    """None for TD(0)."""
    time_limit: int | None = None
    """Where the returns within the time limit end, if logs with different limits are compared."""

    @property
    def tabular(self) -> bool:
        features = self.features
        return features is None or (
            isinstance(features, str) and features.lower() == defaults.FEATURES
        )

    def require_range(self, log: Log) -> None:
        low, high = self.reward_range or (-np.inf, np.inf)
        least, greatest = log.reward.min(), log.reward.max()
        slack = 1e-6 * max(abs(low), abs(high))  # a bound such as 0.1 is not a float32
        if least < low - slack or greatest > high + slack:
            raise RlcltError(
                f"The rewards in {log.source} run from {least:g} to {greatest:g}, outside the "
                f"reward range from {low:g} to {high:g}. Give a range that holds every reward."
            )


class LogValues:
    """`at` lists the observations to report: by default every state, or the first few starts."""

    def __init__(self, log: Log, options: Options, at: Any = None) -> None:
        self.log = log = log.without_terminals() if log.has_states else log
        self.options, self.feature_name = options, defaults.FEATURES
        options.require_range(log)
        self._features: Matrix | None = None
        if not log.has_states and (at is not None or not options.tabular):
            raise RlcltError(
                f"{log.source} has no observations that can serve as states, so only the whole "
                "policy has a value. Leave out the features and the states to report."
            )
        if log.continuous and options.tabular and at is not None:
            raise RlcltError(
                "Values at continuous observations need features. Give a spec such as fourier or "
                "tiles, or a function of an observation."
            )
        self.shows_some_states = at is None and options.tabular and self._too_many_states
        self.observations = self._default_states() if at is None else observations_like(log, at)
        if not options.tabular:
            others = self.observations[self._places < 0]
            self._features, self.feature_name = log_features(log, options.features, others)

    def _default_states(self) -> Array:
        log = self.log
        if log.continuous:
            starts = log.state[log.firsts[:_STARTS_SHOWN]]
            distinct = starts[np.sort(np.unique(starts, return_index=True)[1])]
            return log.labels[distinct[:0] if self.options.tabular else distinct]
        if not self.shows_some_states:
            return log.labels
        visits = np.bincount(log.state)
        busiest = np.argsort(-visits, kind="stable")[:_MOST_SHOWN]
        return log.labels[np.sort(busiest[visits[busiest] >= FEWEST_EPISODES])]

    @property
    def _too_many_states(self) -> bool:
        """For a table, as where the observations are texts or images that seldom repeat."""
        most = min(max(_SMALL_TABLE, len(self.log) / _VISITS_A_STATE), limits.MAX_FEATURES)
        return len(self.log.labels) > most

    @functools.cached_property
    def _rewards(self) -> RewardRange:
        declared = self.options.reward_range
        return RewardRange.seen(self.log) if declared is None else RewardRange(declared, declared)

    @property
    def continuing(self) -> bool:
        """Whether the log is of a task that never ends, in too few pieces to give a start value."""
        log = self.log
        return not (log.terminated.any() or len(log.firsts) >= FEWEST_EPISODES)

    @functools.cached_property
    def drift(self) -> str | None:
        return drift(self.log)

    @functools.cached_property
    def _episodes(self) -> Episodes:
        return Episodes(self.log, self.options.gamma, self.options.horizon)

    @functools.cached_property
    def pareto_k(self) -> float:
        return tails.tail_shape(self.log.reward, self._episodes.returns, self.options.gamma)

    @property
    def heavy_tailed(self) -> bool:
        return self.pareto_k > tails.HEAVY

    @functools.cached_property
    def repeats_seeds(self) -> bool:
        """Whether episodes share a seed and its luck, so that they are not independent."""
        log = self.log
        whole = log.real_starts & (log.endings != Ending.CUT_SHORT)
        if log.seed is None or not whole.any():
            return False
        return share_luck(log.seed[whole], episode_returns(log, self.options.gamma)[whole])

    def _sample(self, gamma: float, limits_end: bool) -> ReturnSample:
        sample = self._by_episode(gamma, limits_end)
        return sample.by_seed() if self.repeats_seeds else sample

    def _by_episode(self, gamma: float, limits_end: bool) -> ReturnSample:
        horizon = (limits_end and self.options.time_limit) or self.options.horizon
        support = tuple(map(float, self._rewards.bounds(gamma, horizon or np.inf)))
        if self.options.reward_range is not None and np.isfinite(support).all():
            episodes = Episodes(self.log, gamma, horizon, limits_end=limits_end, keep_all=True)
            sample = episodes.bounded(self._rewards)
            return dataclasses.replace(sample, support=(support[0], support[1]))
        episodes = self._episodes
        if limits_end:
            episodes = Episodes(self.log, gamma, horizon, limits_end=True)
        sample = episodes.bounded(self._rewards)
        if self.heavy_tailed:
            return dataclasses.replace(sample, withheld=sample.withheld or Reason.HEAVY_TAILS)
        if limits_end or not episodes.needs_model(sample):
            return sample
        model, check = self.model, self.check
        if model is None or check is None or check.doubtful:
            return sample
        filled = episodes.filled(model, self.fit)
        if filled is None or filled.interval().reach > sample.interval().reach:
            return sample
        return filled

    @functools.cached_property
    def start_sample(self) -> ReturnSample:
        return self._sample(self.options.gamma, limits_end=False)

    @functools.cached_property
    def discounted_sample(self) -> ReturnSample:
        return self._sample(self.options.gamma, limits_end=True)

    @functools.cached_property
    def undiscounted_sample(self) -> ReturnSample:
        return self._sample(1.0, limits_end=True)

    @functools.cached_property
    def start(self) -> Estimate:
        return self.start_sample.interval()

    @property
    def bounded_start(self) -> Estimate:
        """The start value with no model of what time limits cut off."""
        sample = self._episodes.bounded(self._rewards)
        return (sample.by_seed() if self.repeats_seeds else sample).interval()

    @functools.cached_property
    def discounted_return(self) -> Estimate:
        return self.discounted_sample.interval()

    @functools.cached_property
    def mean_return(self) -> Estimate:
        return self.undiscounted_sample.interval()

    def average_reward(self, level: float = LEVEL) -> Estimate:
        return self._if_sound(Intervals.of(average_reward(self.log, level))).one()

    def _if_sound(self, intervals: Intervals) -> Intervals:
        """Without the intervals that take rewards for light-tailed and episodes for independent."""
        if self.repeats_seeds:
            return intervals.withheld(Reason.REPEATED_SEEDS)
        return intervals.withheld(Reason.HEAVY_TAILS) if self.heavy_tailed else intervals

    @functools.cached_property
    def model(self) -> Model | None:
        """None without states or features, under a horizon, or if the log leaves values open."""
        log, options = self.log, self.options
        if not log.has_states or options.horizon is not None:
            return None
        if options.tabular and (log.continuous or self._too_many_states):
            return None
        try:
            return Model(log, self._features, options.gamma, options.schedule, options.algorithm)
        except UnstableError:
            return None

    @functools.cached_property
    def fit(self) -> Fit:
        assert self.model is not None
        return self.model.fit(Plugin.resolve("interval", self.options.method), self.options.seed)

    @functools.cached_property
    def _units(self) -> ReturnUnits:
        return ReturnUnits.of(self.log, self.options.gamma, self.options.horizon)

    @functools.cached_property
    def check(self) -> Check | None:
        return None if self.model is None else check_model(self.model, self._units)

    @functools.cached_property
    def markov_start(self) -> Estimate:
        if self.model is None:
            return Estimate.withheld(Reason.NO_MODEL)
        return self._if_sound(Intervals.of(self.model.start(self.fit))).one()

    @functools.cached_property
    def _places(self) -> Ints:
        """Where each reported state is among the log's own, or −1."""
        if self.log.continuous:
            return np.full(len(self.observations), -1)
        if self.observations is self.log.labels:
            return np.arange(len(self.observations))
        return places_in(self.log.labels, self.observations.tolist())

    @property
    def visits(self) -> Ints | None:
        if self.log.continuous or not self.log.has_states:
            return None
        return np.bincount(self.log.state, minlength=len(self.log.labels) + 1)[self._places]

    @functools.cached_property
    def _model_picks(self) -> Sparse:
        size, other = len(self.log.labels), self._places < 0
        if self._features is None:  # a state that the log lacks is the model's unknown state
            return picks_of(self._places % (size + 1), size + 1)
        rows = np.where(other, size + np.cumsum(other) - 1, self._places)
        return picks_of(rows, self._features.shape[0])

    def source(self, fit: Fit | None = None) -> StateValues:
        """Where the states' intervals come from, with `fit` in place of the chosen method's."""
        log, model, check = self.log, self.model, self.check
        if model is None or check is None or check.refuted:
            if log.continuous or not log.has_states:
                return Withheld(Reason.FEATURES_MISS if check else Reason.NO_MODEL)
            return self._from_returns
        fitted = FromModel(fit or self.fit, self._model_picks)
        if log.continuous:
            if check.doubtful and check.p_value < _SUSPECT:
                return Withheld(Reason.FEATURES_MISS)
            values = np.asarray(self._model_picks @ model.values)
            near = returns_near(model, self._units, self.observations, values)
            return Stretched(fitted, near, self.each, tabular=False)
        if model.tabular and not check.doubtful:
            return fitted
        if check.returns is None:
            return Withheld(Reason.UNCHECKED)
        return Stretched(
            fitted, check.returns, picks_of(self._places, len(log.labels)), model.tabular
        )

    @functools.cached_property
    def _from_returns(self) -> FromReturns:
        picks = picks_of(self._places, len(self.log.labels))
        return FromReturns(self.log, self._units, self.options.gamma, self.options.horizon, picks)

    @functools.cached_property
    def _source(self) -> StateValues:
        return self.source() if len(self.observations) else Withheld(Reason.NO_MODEL)

    @property
    def basis(self) -> Basis:
        return self._source.basis

    @property
    def each(self) -> Sparse:
        """The weights that pick each reported state."""
        return sparse.eye_array(len(self.observations), format="csr")

    def sums(self, weights: Sparse, level: float = LEVEL, fit: Fit | None = None) -> Intervals:
        """Intervals for weighted sums of the reported states' values."""
        source = self._source if fit is None else self.source(fit)
        thin = abs(weights) @ self._seldom_sampled > abs(weights).sum(axis=1) / 2
        found = self._if_sound(source.intervals(weights, level))
        return found.withheld(Reason.FEW_VISITS, thin)

    @functools.cached_property
    def _seldom_sampled(self) -> Bools:
        """The reported states whose reward is random, and was drawn too seldom to show its range.

        The room for an unseen outcome reaches only as far as the rewards that the log has seen.
        """
        log = self.log
        if self.visits is None:
            return np.zeros(len(self.observations), dtype=bool)
        size = len(log.labels) + 1
        rows = (np.bincount(log.state) < _VISITS_FOR_RANDOM_REWARDS)[log.state]
        least, greatest = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(least, log.state[rows], log.reward[rows])
        np.maximum.at(greatest, log.state[rows], log.reward[rows])
        return np.asarray((least < greatest)[self._places])

    @functools.cached_property
    def states(self) -> Intervals:
        return self.sums(self.each)

    def band(self) -> Intervals:
        """Intervals that hold for all the reported states at once."""
        given = int(self.states.given.sum())
        if given <= 1:
            return self.states
        if self.basis is Basis.MODEL:
            return self.sums(self.each, self.fit.joint_level(self._model_picks, self.options.seed))
        return self.sums(self.each, 1 - (1 - LEVEL) / given)

    def fitted(self, fit: Fit | None = None) -> Intervals | None:
        """The model's own intervals, whatever the check says. With features they are for Φθ*."""
        if self.model is None or not len(self.observations):
            return None
        return self._if_sound((fit or self.fit).intervals(self._model_picks))


def shared_time_limit(logs: Iterable[Log], horizon: int | None) -> int | None:
    """The shortest of the logs' time limits, if another log's returns run past it."""
    longest, found = 0, []
    for log in logs:
        lengths = lengths_of(log)
        longest = max(longest, int(lengths.max()))
        truncated = (log.endings == Ending.TRUNCATED) & (lengths == lengths.max())
        if truncated.any() and len(lengths) >= FEWEST_EPISODES:
            found.append(int(lengths.max()))
    return min(found) if found and min(found) < min(longest, horizon or longest) else None


def places_in(labels: Array, wanted: list[Any]) -> Ints:
    """Where each of `wanted` is among `labels`, or −1."""
    place = {label: index for index, label in enumerate(labels.tolist())}
    return np.array([place.get(label, -1) for label in wanted], dtype=np.int64)
