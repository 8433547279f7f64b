"""Everything that one log says about a target. Each part is computed when asked for."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from rlclt.base import limits
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.normal import LEVEL, Z
from rlclt.base.types import Array, Floats, Ints, Matrix
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs.estimates import Estimate, Intervals, Reason
from rlclt.logs.features import log_features, observations_like
from rlclt.logs.log import Log
from rlclt.logs.off_policy.assessment import Assessment, assess, growth_needed
from rlclt.logs.off_policy.choosing import target_on
from rlclt.logs.off_policy.evaluation import Evaluation, Lack
from rlclt.logs.off_policy.protocols import Estimator
from rlclt.logs.off_policy.regions import default_features
from rlclt.logs.off_policy.state_values import state_intervals, weighted_sum
from rlclt.logs.off_policy.target_agents import STARTS_SHOWN
from rlclt.logs.off_policy.timeline import Timeline
from rlclt.logs.values import Options, places_in
from rlclt.sources.policies.forms import PolicyLike

EstimatorsLike: TypeAlias = str | Estimator | Sequence[str | Estimator]
"""A spec such as "doubly-robust:folds=5", a plugin's instance, or several of either."""
Observations: TypeAlias = Sequence[object] | Array

_MOST_SHOWN = 1_000


def estimators_for(chosen: EstimatorsLike | None, has_states: bool = True) -> dict[str, Plugin]:
    """The first one gives the answer. The built-in ones always stand beside it, as checks."""
    usual = defaults.ESTIMATOR if has_states else defaults.ESTIMATOR_WITHOUT_STATES
    own = Plugin.several("estimator", usual if chosen is None else chosen)
    others = Plugin.several("estimator", defaults.ESTIMATORS)
    return own | {name: plugin for name, plugin in others.items() if name not in own}


@dataclass(frozen=True, eq=False)
class Request:
    """What is asked of a log besides its `Options`. `estimate` explains them."""

    policy: PolicyLike
    estimators: EstimatorsLike | None = None
    at: Observations | None = None
    starts: Observations | None = None
    precision: float | None = None


class TargetValues:
    """A target's values from a log, and the logging policy's beside them."""

    def __init__(self, log: Log, options: Options, request: Request) -> None:
        self.options, self.request = options, request
        options.require_range(log)
        log = log.without_terminals() if log.has_states else log
        if not log.has_states and not (options.tabular and request.at is request.starts is None):
            raise RlcltError(
                f"{log.source} has no observations that can serve as states. Leave out the "
                "features, the starts and the states to report."
            )
        log, self.places = _with_observations(log, request.at)
        log, starts = _with_observations(log, request.starts)
        self.log, self.target = target_on(log, request.policy, options.gamma, options.seed)
        self.timeline = Timeline(self.log, options.gamma, options.horizon, options.reward_range)
        self.estimators = estimators_for(request.estimators, log.has_states)
        features, self.feature_name = self._features()
        self.evaluation = Evaluation(self.timeline, self.target, features, starts)

    def _features(self) -> tuple[Matrix | None, str]:
        log = self.log
        if not self.options.tabular:
            return log_features(log, self.options.features, log.labels[:0])
        if log.continuous:
            if self.options.features is not None:
                raise RlcltError(
                    "Continuous observations cannot be tabular. Leave out the features, or give "
                    "a spec such as fourier or tiles."
                )
            return default_features(log.labels, log.state, self.target.expected.shape[1])
        if log.has_states and not self.target.discrete:
            return log_features(log, defaults.FEATURES, log.labels[:0])
        return None, defaults.FEATURES

    @functools.cached_property
    def assessment(self) -> Assessment:
        return assess(self.evaluation, self.estimators, next(iter(self.estimators)))

    @functools.cached_property
    def reported(self) -> Ints:
        """The states to report: by default all of them, or the first few continuous starts."""
        log = self.log
        if self.places is not None:
            return self.places
        if log.continuous:
            return np.array(list(dict.fromkeys(log.state[log.firsts[:STARTS_SHOWN]])))
        if len(log.labels) <= limits.MAX_FEATURES:
            return np.arange(len(log.labels))
        return np.sort(np.argsort(-np.bincount(log.state), kind="stable")[:_MOST_SHOWN])

    @property
    def observations(self) -> Array:
        return self.log.labels[self.reported]

    @property
    def visits(self) -> Ints | None:
        if self.log.continuous or not self.log.has_states:
            return None
        return np.bincount(self.log.state, minlength=len(self.log.labels))[self.reported]

    @property
    def chances_vary(self) -> bool:
        """Whether the logging policy is seen to depend on more than the state."""
        chances = self.log.action_prob
        if chances is None or not (self.log.has_states and self.evaluation.tabular):
            return False
        pair = pd.factorize(self.evaluation.model.strata)[0]
        means = np.bincount(pair, chances) / np.bincount(pair)
        return bool(np.abs(chances - means[pair]).max() > 0.01)

    def _by_state(self, logging: bool) -> Intervals:
        if not len(self.reported):
            return Intervals.unknown(0, Reason.NO_MODEL)
        if doubt := self.assessment.doubt_of_model:
            return Intervals.unknown(len(self.reported), doubt)
        model = self.evaluation.logging_values if logging else self.evaluation.model
        if model is None:
            return Intervals.unknown(len(self.reported), Lack.MODEL_FAILS)
        return state_intervals(self.evaluation, model, self.reported)

    @functools.cached_property
    def states(self) -> Intervals:
        return self._by_state(logging=False)

    def band(self) -> Intervals:
        """Intervals that hold for all the reported states at once, by Bonferroni's rule."""
        each = self.states
        stretch = special.ndtri(1 - (1 - LEVEL) / (2 * max(each.given.sum(), 1))) / Z
        below, above = stretch * (each.value - each.low), stretch * (each.high - each.value)
        return Intervals.reaching(each.value, below, above, each.reason)

    def differences(self) -> Intervals:
        """The target's value less the logging policy's. Reaches add, so any correlation is safe."""
        target, own = self.states, self._by_state(logging=True)
        reason = np.where(target.given, own.reason, target.reason)
        return Intervals(
            target.value - own.value, target.low - own.high, target.high - own.low, reason
        )

    def sums(self, weights: Mapping[str, Floats]) -> dict[str, Estimate]:
        """Weighted sums of the reported states' values."""
        if doubt := self.assessment.doubt_of_model:
            return dict.fromkeys(weights, Estimate.withheld(doubt))
        return {n: weighted_sum(self.evaluation, self.reported, w) for n, w in weights.items()}

    def more_needed(self, count: int) -> int | None:
        """How many more than `count` episodes, or rows, would reach the precision or decide."""
        growth = growth_needed(self.assessment, self.request.precision)
        return None if growth is None else math.ceil(count * (growth - 1))


def _with_observations(log: Log, given: Observations | None) -> tuple[Log, Ints | None]:
    """The log with a label for each of the user's observations, and the places of those."""
    if given is None:
        return log, None
    if not len(given):
        raise RlcltError("The list of states is empty. Give at least one, or leave it out.")
    wanted = observations_like(log, given)
    if log.continuous:
        places = len(log.labels) + np.arange(len(wanted))
        return dataclasses.replace(log, labels=np.vstack([log.labels, wanted])), places
    places = places_in(log.labels, wanted.tolist())
    if (places < 0).any():
        raise RlcltError(
            f"The log never visits {some_of(wanted[places < 0])}. Its states are "
            f"{some_of(log.labels)}: give some of those."
        )
    return log, places
