"""What `estimate`, `coverage` and `inspect` return when they are given a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

from rlclt.base.records import Record
from rlclt.base.types import Array, Floats
from rlclt.logs.estimates import Estimate
from rlclt.reports.result import Result
from rlclt.studies.logs.results import CoverageResult, EstimateResult, Score

if TYPE_CHECKING:
    from rlclt.reports.figures.style import Drawing

TARGET, LOGGING = "the target", "the logging policy"
"""The two policies' names in `policies`, `contrasts` and `best`."""


class Comparison(StrEnum):
    """How the target's start value stands to the logging policy's."""

    BETTER = "better"
    WORSE = "worse"
    UNKNOWN = "not yet known"


@dataclass(frozen=True, eq=False)
class EstimatorAnswer(Estimate):
    """One estimator's start value, before the others are weighed against it."""

    effective_episodes: float = float("nan")
    """Kish's (Σw)²/Σw² of the episodes' weights in it; NaN where episodes are too few."""


@dataclass(frozen=True, eq=False)
class ThinAction(Record):
    """An action that the target takes, and that the log has tried there under five times."""

    state: str
    """For continuous observations, the centre of a region."""
    action: str
    """Empty for continuous actions."""
    tries: int
    share: float
    """Its part of `Support.untried` if it has no tries, and otherwise of `Support.barely`."""


@dataclass(frozen=True, eq=False)
class Support(Record):
    """How well the log covers what the target does."""

    untried: float
    """The share of the target's discounted future at or beyond an action never tried there."""
    barely: float
    """The share of its discounted steps on actions that were tried one to four times."""
    bound: float
    """How much of the interval's width stands for what was never tried."""
    effective_episodes: float
    """The chosen estimator's."""
    gaps: list[ThinAction]
    """The untried actions and then the barely tried, each by share."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TargetResult(EstimateResult):
    """What a log says of another policy.

    `start` and the states' values are the target's, and `difference` is the target less the
    logging policy. `markov_start` is LSTD's answer, whichever estimator gave `start`.
    """

    kind: ClassVar[str] = "off-policy"

    logging_start: Estimate
    """The logging policy's start value, from its own returns where the log has enough."""
    comparison: Comparison
    estimator: str
    """The one that gave `start`."""
    estimators: Mapping[str, EstimatorAnswer]
    support: Support
    checks: Mapping[str, float]
    """The p-value of each test of the model. One below 0.0001 fails it."""
    horizon: int | None
    """The steps that the values count: those asked for, or those that every episode ends after."""
    transitions_needed: int | None
    """As `episodes_needed`, in rows."""

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import intervals, off_policy

        return {
            "estimators": off_policy.estimators,
            "support": off_policy.support,
            "intervals": intervals.by_state,
            "difference": intervals.difference,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class TargetScore(Score):
    """A `Score` of one number, whose `width` is over that of the efficiency bound."""

    mean_width: Floats
    """In the rewards' own units."""
    error: Floats
    """The root mean squared error of the point estimate, wherever there was one."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TargetCoverageResult(CoverageResult):
    """How often `estimate` was right about a target, over many logs of a known problem.

    `methods` has each estimator's start value, and `start` the one that `estimate` leads with.
    """

    kind: ClassVar[str] = "off-policy-coverage"

    methods: Mapping[str, TargetScore]
    start: TargetScore
    difference: TargetScore
    """The target's start value less the logging policy's."""
    state_values: Score | None
    """The model's intervals for `states`; None where their truth is not known."""
    statuses: Mapping[str, Floats]
    """The share of the logs of each length that got each status."""
    wrong_winner: Floats
    """The share in which the verdict named the wrong policy as the better one."""
    truth: Estimate
    """The target's start value. It has a width if it comes from rollouts."""
    logging_truth: Estimate

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import off_policy

        return {"coverage": off_policy.coverage, "error": off_policy.error}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EfficiencyResult(Result):
    """How well any estimate could know a target's value, from logs of the chain's own policy."""

    kind: ClassVar[str] = "efficiency"

    start_value: float
    """The target's, exactly."""
    logging_start_value: float
    states: Array
    values: Floats
    """The target's; NaN in states that it does not reach from the start."""
    efficient_variance: float
    """n times the least variance of its start value from n rows; NaN if no log can tell."""
    difference_variance: float
    """The same for the target's start value less the logging policy's."""
    untried: float
    """The discounted chance that the target comes to an action that the log would never have."""
    gaps: list[ThinAction]
    """Those actions."""
    transitions_to_cover: float
    """The rows that give five tries each to the actions that are 99% of the target's steps."""
    transitions_needed: float
    """The rows that reach `precision` or else settle the comparison, and also cover the target."""
    episode_length: float
    """The logging policy's mean; NaN if it has no episodes."""

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import off_policy

        return {"bound": off_policy.bound}
