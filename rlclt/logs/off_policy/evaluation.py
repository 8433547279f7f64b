"""One log and one target: the models, the estimators' answers, and the comparison."""

import dataclasses
import functools
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.normal import Z, student
from rlclt.base.types import Bools, Floats, Ints, Matrix
from rlclt.hooks.plugin import Plugin
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.log import Ending
from rlclt.logs.off_policy.linear import FeatureModel
from rlclt.logs.off_policy.model_checks import Checks, check_model, features_fit
from rlclt.logs.off_policy.models import Answer, Model, Query
from rlclt.logs.off_policy.sums import Linearised
from rlclt.logs.off_policy.tabular import TabularModel
from rlclt.logs.off_policy.targets import Target, by_state_alone, logging_policy
from rlclt.logs.off_policy.timeline import ENDLESS, Timeline
from rlclt.logs.off_policy.weighting import FEWEST_EFFECTIVE, Weights, effective_count

FEWEST_ROWS = 50
MOST_UNTRIED = 0.01
"""Past this share of the future, a bound from the rewards that happen to be in the log is too much
to rest a verdict on."""


class Lack(StrEnum):
    """Why an off-policy estimate has no interval, besides the `Reason`s of any log."""

    PROBABILITIES = "the log or the target has no probabilities"
    EFFECTIVE = "too few effective episodes"
    MODEL_FAILS = "the model fails its checks"
    UNBOUNDED = "nothing bounds it at γ = 1"
    ESTIMATORS_DISAGREE = "the estimators disagree"
    SUSPECT = "the model may be biased"
    MANY_STATES = "too many states"
    OTHER_STARTS = "the log's episodes have other starts"
    NOT_ESTIMATED = "not estimated for a target"


class _Unavailable(RlcltError):
    """An estimator asked for what this log cannot give."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Finding:
    """One estimator's answer."""

    estimate: Estimate
    linearised: Linearised | None
    weighted: bool
    """Whether it rests on importance weights, and so not on the model."""
    effective_episodes: float = np.nan
    unknown: float = 0.0
    """The share of the target's future that is only bounded."""


class Evaluation:
    """`features` is None for a tabular model. `starts` replaces the log's own first states."""

    def __init__(
        self,
        timeline: Timeline,
        target: Target,
        features: Matrix | None = None,
        starts: Ints | None = None,
    ) -> None:
        self.timeline, self.log, self.target = timeline, timeline.log, target
        self._features, self._starts = features, starts

    @property
    def tabular(self) -> bool:
        return self._features is None

    def _fit(self, policy: Target, used: Bools | None = None) -> Model:
        if not self.log.has_states:
            raise _Unavailable(Reason.NO_MODEL)
        if self._features is None:
            return TabularModel(self.timeline, policy, used)
        return FeatureModel(self.timeline, policy, self._features, used)

    @functools.cached_property
    def model(self) -> Model:
        return self._fit(self.target)

    @functools.cached_property
    def _logging_model(self) -> Model:
        return self._fit(logging_policy(self.log, self.target, self.tabular))

    @functools.cached_property
    def logging_values(self) -> Model | None:
        """The model of the logging policy's values of states; None if it fails its checks.

        A continuous state shows one draw of that policy at most, so its values are fitted directly.
        """
        if self.checks.failed or not self.log.has_states:
            return None
        if self.tabular:
            return self._logging_model
        model = self._fit(by_state_alone(self.log))
        return model if features_fit(model) else None

    @functools.cached_property
    def _start_query(self) -> Query:
        """Without known starts, the rows' own states stand in, to check and describe the model."""
        firsts = self.timeline.starts if len(self.timeline.starts) else slice(None)
        return Query.mean(self.log.state[firsts] if self._starts is None else self._starts)

    @functools.cached_property
    def answer(self) -> Answer:
        """The model's, for the start value."""
        return self.model.answer(self._start_query)

    @functools.cached_property
    def checks(self) -> Checks:
        if not self.log.has_states:
            return Checks({})
        scale = self.target.ratios(self.log) if self.target.by_ratios else np.ones(len(self.log))
        action = self.target.taken * self.target.discrete
        weights, approximate = self.answer.weights, self._features is not None
        return check_model(self.model, self._logging_model, weights, action, scale, approximate)

    def linearised(self, answer: Answer, start_values: Floats | None = None) -> Linearised:
        """`start_values` are those of the log's starts, whose mean has an error of its own."""
        line, influence, allowance = self.timeline, answer.influence, answer.allowance
        if start_values is not None and len(start_values) > 1:
            count, deviations = len(start_values), start_values - start_values.mean()
            rarest = 2 * np.abs([deviations.min(), deviations.max()]) / (count + 1)
            allowance = np.hypot(allowance, rarest)
            if line.episodic:
                influence = influence.copy()
                influence[line.starts] += deviations / count
            else:
                allowance = np.hypot(
                    allowance, student(count) * deviations.std(ddof=1) / count**0.5
                )
        by_unit = line.by_unit(influence)
        # Residuals cancel within a unit that has most of a pair's visits, but not between rows.
        rows, units = (float(np.square(each / line.unit).sum()) for each in (influence, by_unit))
        missed = Z * line.unit * np.sqrt(max(rows - units, 0.0))
        return Linearised(answer.value, by_unit, np.hypot(allowance, missed), answer.bound)

    def _start_of(self, model: Model, answer: Answer) -> Linearised:
        if self._starts is not None:
            return self.linearised(answer)
        if not len(self.timeline.starts):
            raise _Unavailable(Reason.NO_STARTS)
        return self.linearised(answer, model.values(self._start_query.state))

    @functools.cached_property
    def model_start(self) -> Linearised:
        return self._start_of(self.model, self.answer)

    @functools.cached_property
    def weights(self) -> Weights:
        if self.target.chance is None or self.log.action_prob is None:
            raise _Unavailable(Lack.PROBABILITIES)
        weights = Weights(self.timeline, self.target.ratios(self.log))
        if self._starts is not None:
            raise _Unavailable(Lack.OTHER_STARTS)
        if not weights.counted.any():
            raise _Unavailable(Reason.NO_STARTS)
        if not self.timeline.episodic:
            raise _Unavailable(Reason.FEW_EPISODES)
        return weights

    def held_out(self, folds: int) -> tuple[Floats, Floats]:
        """Each episode's start value and each row's TD error, by a fit to the other folds."""
        line = self.timeline
        values, errors = np.zeros(len(line.lengths)), np.zeros(len(self.log))
        for fold in range(folds):
            held = np.arange(len(values)) % folds == fold
            model = self._fit(self.target, ~held[line.episode])
            values[held] = model.values(self.log.state[self.log.firsts[held]])
            errors += model.errors() * held[line.episode]
        return values, errors

    def by(self, estimator: Plugin) -> Finding:
        view = _View(self)
        try:
            found = _checked(estimator, estimator.call("estimate", view), self.timeline)
        except _Unavailable as lack:
            return Finding(Estimate.withheld(lack.reason), None, view.weighted)
        return self._weighted_finding(found) if view.weighted else self._model_finding(found)

    def _model_finding(self, found: Linearised) -> Finding:
        effective = effective_count(self.timeline.by_unit(np.abs(self.answer.weights)))
        reasons: dict[str, bool] = {
            Lack.MODEL_FAILS: bool(self.checks.failed),
            # A table's allowance covers its rare pairs. Features have no counts to base one on.
            Lack.EFFECTIVE: self._features is not None
            and self.answer.untried <= MOST_UNTRIED
            and effective_count(self.answer.weights) < 2 * FEWEST_EFFECTIVE,
        }
        effective = effective if self.timeline.episodic else np.nan
        return Finding(self.interval(found, reasons), found, False, effective, self.answer.untried)

    def _weighted_finding(self, found: Linearised) -> Finding:
        weights, span = self.weights, float(np.ptp(self.timeline.value_range()))
        unknown = max(weights.cut_off, self.answer.untried if self.log.has_states else 0)
        rare = 2 * weights.seen_span / (weights.effective_episodes + 1)
        rare = min(rare, 2 * weights.seen_span / FEWEST_EFFECTIVE)
        widened = dataclasses.replace(
            found,
            allowance=np.hypot(found.allowance, rare) + weights.thinned * weights.seen_span,
            bound=found.bound + unknown * span,
        )
        estimate = self.interval(widened, {Lack.EFFECTIVE: weights.thinned > 0.25})
        return Finding(estimate, widened, True, weights.effective_episodes, unknown)

    def interval(
        self, found: Linearised, reasons: dict[str, bool] | None = None, is_a_value: bool = True
    ) -> Estimate:
        """The interval of one value is kept within the values that are possible."""
        estimate = found.interval(self.timeline.value_range() if is_a_value else None)
        size = np.abs(self.log.reward).max()
        every: dict[str, object] = {
            Reason.SHORT_LOG: len(self.log) < FEWEST_ROWS,
            Reason.HEAVY_TAILS: self.timeline.heavy_tailed,
            **(reasons or {}),
            Reason.NO_REWARD: size == 0 and self.timeline.reward_range is None,
            Lack.UNBOUNDED: not abs(found.value) <= ENDLESS * size
            or (found.bound.any() and np.ptp(self.timeline.value_range()) > ENDLESS * size),
            Reason.NO_VARIATION: estimate.low == estimate.high,
        }
        reason = next((reason for reason, holds in every.items() if holds), None)
        endless = not abs(found.value) <= ENDLESS * size
        return Estimate.withheld(reason, np.nan if endless else found.value) if reason else estimate

    def unsupported(self, finding: Finding) -> bool:
        """Whether the answer hangs on what the log never tried."""
        found = finding.linearised
        if found is None or not finding.unknown:
            return False
        assumed = finding.unknown > MOST_UNTRIED and self.timeline.reward_range is None
        return bool(assumed or found.bound.sum() > found.sampling.sum())

    @functools.cached_property
    def logging_start(self) -> Linearised | None:
        """The logging policy's start value, over the same horizon: its returns where it has them.

        What a time limit cuts off is the model's value of the last state or, without a model that
        passes its checks, is bounded.
        """
        line, log = self.timeline, self.log
        if not self._has_returns:
            model = self.logging_values
            if model is None or (self._starts is None and not len(line.starts)):
                return None
            return self._start_of(model, model.answer(self._start_query))
        modelled = log.has_states and not self.checks.failed
        counted = log.real_starts.copy()
        counted[-1] &= modelled or log.endings[-1] != Ending.CUT_SHORT
        kept = self._steps_kept() if modelled else line.lengths
        returns = line.by_unit((line.step < kept[line.episode]) * line.discounts * log.reward)
        cut = counted & ((kept < line.lengths) | ~log.terminated[log.lasts])
        cut &= line.left(kept) > 0
        share = line.gamma ** kept[cut] / counted.sum()
        if not modelled:
            ends = line.value_range(kept[cut])
            returns[cut] += line.gamma ** kept[cut] * ends.mean(axis=1)
            bound = np.full(2, share @ np.diff(ends)[:, 0] / 2)
            return dataclasses.replace(mean_of(returns, counted), bound=bound)
        if not cut.any():
            return mean_of(returns, counted)
        row = log.firsts[cut] + kept[cut]
        inside = kept[cut] < line.lengths[cut]
        last = np.where(inside, log.state[row * inside], log.next_state[row - 1])
        returns[cut] += line.gamma ** kept[cut] * self._logging_model.values(last, kept[cut])
        tail = self.linearised(self._logging_model.answer(Query(last, share, kept[cut])))
        mean = mean_of(returns, counted)
        allowance = np.hypot(mean.allowance, tail.allowance)
        return Linearised(mean.value, mean.influence + tail.influence, allowance, tail.bound)

    @functools.cached_property
    def _has_returns(self) -> bool:
        return self._starts is None and self.timeline.episodic and len(self.timeline.starts) > 1

    def logging_interval(self) -> Estimate:
        if (found := self.logging_start) is None:
            startless = self._starts is None and not len(self.timeline.starts)
            lack = Lack.MODEL_FAILS if self.log.has_states else Reason.FEW_EPISODES
            return Estimate.withheld(Reason.NO_STARTS if startless else lack)
        estimate = self.interval(found)
        if estimate.reason == Reason.NO_VARIATION:  # a policy with no randomness has one return
            return Estimate(found.value, found.value, found.value)
        return estimate

    def _steps_kept(self) -> Ints:
        """How many rows of each episode come before the state that the model takes over at.

        Where a time limit's last state is unknown, every episode stops a step before that limit,
        or those that terminated just then would count for too much.
        """
        line, log = self.timeline, self.log
        blind = line.blind[log.lasts] & (line.left(line.lengths) > 0)
        limit = line.lengths[blind & (log.endings == Ending.TRUNCATED)].min(initial=len(log) + 1)
        return np.asarray(np.minimum(line.lengths - blind, limit - 1))


def mean_of(values: Floats, counted: Bools) -> Linearised:
    """The mean of the counted episodes' values, with room for one more like the most extreme."""
    mean, count = float(values[counted].mean()), int(counted.sum())
    deviations = np.where(counted, values - mean, 0)
    allowance = 2 * np.abs([deviations.min(), deviations.max()]) / (count + 1)
    return Linearised(mean, deviations / count, allowance)


class _View:
    """The `OffPolicyLog` that one estimator gets. It notes whether the weights were used."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self.weighted, line = evaluation, False, evaluation.timeline
        self.episode, self.step, self.discount, self.reward = (
            _read_only(each) for each in (line.episode, line.step, line.discounts, line.log.reward)
        )

    @property
    def model(self) -> Linearised:
        return self._evaluation.model_start

    @property
    def weight(self) -> Floats:
        self.weighted = True
        return _read_only(self._evaluation.weights.cumulative)

    @property
    def counted(self) -> Bools:
        return _read_only(self._evaluation.weights.counted)

    def mean(self, by_episode: Floats) -> Linearised:
        return mean_of(np.asarray(by_episode, dtype=np.float64), self.counted)

    def held_out(self, folds: int) -> tuple[Floats, Floats]:
        return self._evaluation.held_out(folds)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _checked(estimator: Plugin, found: object, line: Timeline) -> Linearised:
    if not isinstance(found, Linearised):
        raise estimator.fault(f"must return a rlclt.Linearised, not {type(found).__name__}")
    units = len(line.by_unit(line.log.reward))
    if np.shape(found.influence) != (units,):
        raise estimator.fault(
            f"returned an influence of shape {np.shape(found.influence)}, not ({units},)"
        )
    if not (np.isfinite(found.value) and np.isfinite(found.influence).all()):
        raise estimator.fault("returned a value or an influence that is not finite")
    return found
