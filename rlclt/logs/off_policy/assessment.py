"""What the estimators' answers add up to: one value, one comparison and a status."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlclt.base.status import Status
from rlclt.hooks.plugin import Plugin
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.off_policy.evaluation import Evaluation, Finding, Lack
from rlclt.logs.off_policy.model_checks import Check
from rlclt.logs.off_policy.second_opinions import suspected

# Two right answers are this many times their intervals' reach apart once in 10,000 logs.
_DISAGREEMENT = 2.0
_MOST_GUESSED = 0.05


@dataclass(frozen=True, eq=False)
class Assessment:
    status: Status
    chosen: str
    findings: Mapping[str, Finding]
    start: Estimate
    """The chosen estimator's, unless something speaks against it."""
    logging: Estimate
    difference: Estimate
    """The target's start value less the logging policy's."""
    dissenter: str | None
    """An estimator whose answer the chosen one's cannot be squared with."""
    doubt_of_model: str
    """Why the model's values of states are withheld too; empty if they are not."""
    widened: bool
    """Whether the intervals also hold a corrected value, since the model may be biased."""

    @property
    def finding(self) -> Finding:
        return self.findings[self.chosen]

    @property
    def answers(self) -> dict[str, Estimate]:
        """Each estimator's, less a point estimate that is mostly a guess at untried actions."""
        return {
            name: _without_value(each.estimate) if each.unknown > _MOST_GUESSED else each.estimate
            for name, each in self.findings.items()
        }

    @property
    def sign(self) -> int:
        """1 if the target is shown to be better, −1 if worse, and 0 if that is not known."""
        if self.status != Status.ESTIMATED:
            return 0
        return int(self.difference.low > 0) - int(self.difference.high < 0)


def assess(evaluation: Evaluation, estimators: Mapping[str, Plugin], chosen: str) -> Assessment:
    findings = {name: evaluation.by(plugin) for name, plugin in estimators.items()}
    found = findings[chosen]
    start, status = found.estimate, Status.ESTIMATED
    apart = [name for name, each in findings.items() if _far_apart(start, each.estimate)]
    # Weights do not rest on the model, so it cannot overrule them when the user chooses them.
    dissenter = next((n for n in apart if findings[n].weighted or not found.weighted), None)
    doubts = {
        Reason.HEAVY_TAILS: evaluation.timeline.heavy_tailed,
        Lack.MODEL_FAILS: evaluation.checks.failed,
        Lack.ESTIMATORS_DISAGREE: apart,
    }
    doubt = next((str(reason) for reason, holds in doubts.items() if holds), "")
    if start.reason == Reason.HEAVY_TAILS:
        status = Status.HEAVY_TAILED
    elif start.reason == Lack.MODEL_FAILS:
        drifts = evaluation.checks.failed[0] == Check.DRIFT
        status = Status.DRIFTING if drifts else Status.MISSPECIFIED
    elif dissenter:
        start = Estimate.withheld(Lack.ESTIMATORS_DISAGREE, start.value)
        status = Status.MISSPECIFIED
    elif evaluation.unsupported(found):
        status = Status.UNSUPPORTED
    elif start.reason:
        status = Status.TOO_SHORT
    logging, own = evaluation.logging_start, evaluation.logging_interval()
    difference = Estimate.withheld(start.reason or own.reason, start.value - own.value)
    if not difference.reason and found.linearised is not None and logging is not None:
        difference = (found.linearised - logging).interval()
        difference = _within(difference, start.low - own.high, start.high - own.low)
    corrected = []
    if found.linearised is not None and not (found.weighted or start.reason):
        corrected = suspected(evaluation, found.linearised, findings.values(), difference.value)
    for each in corrected:
        start = _stretched(start, each.interval(evaluation.timeline.value_range()))
        if logging is not None and not difference.reason:
            difference = _stretched(difference, (each - logging).interval())
    doubt = doubt or (Lack.SUSPECT if corrected else "")
    if status != Status.ESTIMATED and _is_guess(found, status):
        start, difference = _without_value(start), _without_value(difference)
    return Assessment(
        status, chosen, findings, start, own, difference, dissenter, doubt, bool(corrected)
    )


def _far_apart(first: Estimate, second: Estimate) -> bool:
    gap = first - second
    reach = gap.value - gap.low if gap.value > 0 else gap.high - gap.value
    return bool(abs(gap.value) > _DISAGREEMENT * reach + 1e-9 * abs(first.value))


def _stretched(estimate: Estimate, other: Estimate) -> Estimate:
    return Estimate(estimate.value, min(estimate.low, other.low), max(estimate.high, other.high))


def _within(estimate: Estimate, low: float, high: float) -> Estimate:
    """No wider than the two intervals' ends allow, since those keep to the possible values."""
    return Estimate(estimate.value, max(estimate.low, low), min(estimate.high, high))


def _is_guess(found: Finding, status: Status) -> bool:
    """Whether the point estimate is no more than a plausible number."""
    if status == Status.UNSUPPORTED:
        return found.unknown > _MOST_GUESSED
    # Weights that are too few to give an interval can put the estimate anywhere.
    return (
        status in (Status.MISSPECIFIED, Status.DRIFTING) or found.estimate.reason == Lack.EFFECTIVE
    )


def _without_value(estimate: Estimate) -> Estimate:
    return Estimate(math.nan, estimate.low, estimate.high, estimate.reason)


def growth_needed(found: Assessment, precision: float | None) -> float | None:
    """How many times longer the log would have to be to reach `precision` or settle the matter.

    A comparison is taken as settled where the gap is √2 times the interval's reach, which it then
    shows four times in five.
    """
    if found.status != Status.ESTIMATED or (found.widened and not found.sign):
        return None
    if precision is not None:
        return max((found.start.reach / precision) ** 2, 1.0)
    gap = found.difference
    if found.sign:
        return 1.0
    if gap.reason or abs(gap.value) <= 1e-3 * gap.reach:
        return None
    reach = gap.value - gap.low if gap.value > 0 else gap.high - gap.value
    return float(2 * np.square(reach / gap.value))
