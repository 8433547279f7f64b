"""What `estimate` and `coverage` return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

from rlclt.base.records import Record
from rlclt.base.types import Array, Floats, Ints
from rlclt.logs.estimates import Estimate
from rlclt.logs.samples import Tail
from rlclt.logs.states import Basis
from rlclt.reports.result import Result
from rlclt.tables.columns import ColumnUse

if TYPE_CHECKING:
    from rlclt.reports.figures.style import Drawing


class Headline(StrEnum):
    """The field of an `EstimateResult` that its verdict leads with, and that names a winner."""

    START = "start"
    WITHIN_LIMIT = "discounted_return"
    """Where nothing bounds what would follow a time limit, as at γ = 1."""
    AVERAGE = "average_reward"
    """Where the task has no episodes."""


@dataclass(frozen=True, eq=False)
class Band(Record):
    """Intervals that hold for all the reported states at once."""

    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class ByState(Record):
    """A value and its interval for each reported state."""

    value: Floats
    low: Floats
    high: Floats
    reason: Array


@dataclass(frozen=True, eq=False)
class AgainstReturns(Record):
    """The model's values against the returns that followed in the log."""

    largest_gap: float
    """The mean return less the model's value, where they are farthest apart."""
    standard_errors: float
    """The size of that gap, in its own standard errors."""
    agrees: bool
    p_value: float | None = None
    """Of all the tests of the model together; NaN if the log is too short for any."""


@dataclass(frozen=True, eq=False)
class Difference(ByState):
    """The first policy less the second. Its arrays are by state."""

    start: Estimate
    mean_return: Estimate
    discounted_return: Estimate | None = None
    average_reward: Estimate | None = None


@dataclass(frozen=True, eq=False)
class PolicyValues(Record):
    """One log's own numbers, as `EstimateResult` names them."""

    start: Estimate
    discounted_return: Estimate
    mean_return: Estimate
    average_reward: Estimate
    episodes: int
    transitions: int


@dataclass(frozen=True, eq=False)
class Contrast(Record):
    """Two policies' headline values compared."""

    first: str
    second: str
    difference: Estimate
    """The first less the second. The intervals of all pairs hold together, 95% of the time."""
    percent: float
    """The difference as a percentage of the second's size; NaN if that may be zero."""
    paired: int
    """How many episodes were paired by seed; 0 for independent logs."""
    better: str | None
    episodes_needed: int | None
    """How many more of each would probably settle it; None if no number would."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EstimateResult(Result):
    """What a log says of its policy's values. With several logs, the fields are the first's."""

    kind: ClassVar[str] = "estimate"

    start: Estimate
    """The discounted start value, from the episodes' own returns."""
    discounted_return: Estimate | None = None
    """The same over the episodes as they ran, so that a time limit ends the sum."""
    mean_return: Estimate
    """The same without discounting."""
    average_reward: Estimate | None = None
    """The reward a step, in the long run."""
    markov_start: Estimate | None = None
    """The model's start value, which assumes Markov observations and features that fit."""
    headline: Headline = Headline.START
    """The field that the verdict leads with."""
    tail: Tail | None = None
    """How `start` allows for what time limits cut off."""

    states: Array
    """The observations that the arrays below are for."""
    value: Floats
    low: Floats
    high: Floats
    reason: Array
    """Why a state has no interval; empty where it has one."""
    visits: Ints | None
    """None for continuous observations."""
    band: Band
    basis: Basis | None = None
    """What `value`, `low`, `high`, `band` and `functionals` rest on."""
    functionals: Mapping[str, Estimate]
    fitted: ByState | None = None
    """The model's own intervals. With features they are for Φθ*, not for the policy's value."""
    theta: Floats | None
    """The model's parameters; None without a model."""

    transitions: int
    episodes: int
    columns: ColumnUse | None = None
    """Which of the log's columns played which part."""
    drift: str | None
    """How the log's second half differs from its first, if it clearly does."""
    against_returns: AgainstReturns | None
    """None without a model."""
    pareto_k: float | None = None
    """The shape of the rewards' heavier tail. From 1/2 on, their variance is infinite."""

    difference: Difference | None
    """The first policy less the second."""
    policies: Mapping[str, PolicyValues] = field(default_factory=dict)
    """Every log, by name."""
    contrasts: list[Contrast] = field(default_factory=list)
    """Every pair of logs."""
    best: str | None = None
    """The policy whose headline value beats every other's, if there is one."""
    episodes_needed: int | None = None
    """How many more episodes of each policy would reach `precision` or settle the comparison."""

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import intervals

        by_state = {"intervals": intervals.by_state, "difference": intervals.difference}
        chart = {"policies": intervals.policies}
        return chart | by_state if len(self.policies) > 1 else by_state | chart


@dataclass(frozen=True, eq=False)
class Score(Record):
    """How one method's intervals fared, with an entry for each length of log."""

    coverage: Floats
    """Pooled over the states that were given an interval."""
    low: Floats
    """The ends of that share's own 95% interval."""
    high: Floats
    worst: Floats
    """The lowest coverage of a state that was often given an interval."""
    given: Floats
    """The share of states that were given one."""
    width: Floats
    """The mean width, over that of the interval from the exact Γ."""
    by_state: Floats
    """(lengths, states): each state's coverage, where it was given an interval."""
    wrong: Floats | None = None
    """The largest share of all logs in which one state was given a wrong interval."""
    width_by_state: Floats | None = None
    """(lengths, states): each state's mean width, over that of the interval from the exact Γ."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoverageResult(Result):
    """How often the intervals of `estimate` were right, over many logs of a known problem."""

    kind: ClassVar[str] = "coverage"

    states: Array
    checkpoints: Ints
    """The lengths of the logs."""
    methods: Mapping[str, Score]
    start: Score | None = None
    """The same for the start value from returns, as a single state. None without episodes."""

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import intervals

        return {"coverage": intervals.coverage, "width": intervals.width}
