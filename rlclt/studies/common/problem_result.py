"""The fields that every result about a problem has: `inspect`'s, a run's and a forecast's."""

from dataclasses import dataclass

from rlclt.base.records import Record
from rlclt.base.types import Array, Floats, Ints
from rlclt.reports.result import Result


@dataclass(frozen=True, eq=False)
class StartValue(Record):
    """The value of the first state, averaged over the start distribution."""

    value: float
    """By TD's limit Φθ*. If the start is never revisited, so TD cannot learn it, the true one."""
    true_value: float
    """The evaluated policy's exact value on the chain, whatever the features."""
    deviation: float | None
    """√n × its averaged estimate's standard error, in the limit; None if TD cannot learn it."""
    model_error: float | None
    """The standard error that a sampled model adds; None for an exact chain."""


@dataclass(frozen=True, eq=False)
class Approximation(Record):
    """How far the features leave Φθ* from the policy's true values."""

    true_values: Floats
    error: Floats
    """Φθ* less the true values."""
    rms: float
    """The error's root mean square under π."""
    largest: float


@dataclass(frozen=True, eq=False)
class CheckedAssumption(Record):
    """One of the paper's assumptions, and what was found."""

    name: str
    holds: bool
    finding: str


@dataclass(frozen=True, eq=False)
class MapLayout(Record):
    """Where the states lie on the environment's map."""

    shape: tuple[int, int]
    """Rows and columns."""
    cells: Ints
    """Each state's cell, in reading order."""


@dataclass(frozen=True, eq=False)
class RealSteps(Record):
    """TD(0) on the steps that the model was estimated from, with no Markov assumption."""

    td_value: Floats
    """Each state's value after one averaged pass over them."""
    value_error: Floats
    """The standard error of each state's value over the whole sample."""
    covariance: Floats
    """Γ, estimated from them."""


@dataclass(frozen=True, eq=False)
class ReturnCheck(Record):
    """The model's start value beside the real discounted return, for the policy that was run."""

    model_value: float
    """The model's exact start value, with no features."""
    real_return: float
    """The episodes' mean discounted return. One that was cut short is finished by the model."""
    low: float
    high: float
    """The ends of the real return's 95% interval."""
    episodes: int
    filled_in: float
    """The mean of γ^T over episodes cut short after T steps, with 0 for the others."""
    p_value: float
    """Of the hypothesis that the model's value is the real one."""
    agrees: bool


@dataclass(frozen=True, eq=False)
class SampledModel(Record):
    """How far to trust a chain that was estimated from samples."""

    samples: int
    visits: Ints
    """How many draws each state's transitions rest on."""
    thin_states: Array
    """Those with under 30."""
    theta_star_error: Floats
    value_error: Floats
    """The standard error that the sampling gives each of `values`."""
    markov_p_value: float | None
    markov: bool | None
    """Whether the observations passed the test of being Markov; None if too few to test."""
    real: RealSteps | None
    returns: ReturnCheck | None = None
    """None where there are under 30 real episodes."""
    is_environment: bool | None = None
    """False if `markov` or `returns` fails, None if neither could be tested.

    True means only that no difference was found.
    """


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProblemFacts:
    """A problem's chain and its limit. `describe` computes them."""

    states: Array
    """The label of each state that is kept."""
    stationary: Floats
    """π: each state's share of the steps."""
    period: int
    """The chain's period, which is 1 if it is aperiodic."""
    theta_star: Floats
    """The fixed point θ*."""
    covariance: Floats
    """Γ, the covariance of the limit of √n (θ̄_n − θ*)."""
    lambda_min: float
    """The smallest real part among Ā's eigenvalues: the slowest rate of forgetting."""
    labels: Array
    """What each of `values` stands for: a state for TD, otherwise what the algorithm reads out."""
    values: Floats
    """The readout of θ*, which for TD is Φθ*."""
    value_variance: Floats
    """The variance of each of `values` under Γ."""
    approximation: Approximation | None
    """None where there are no true values to compare with."""
    assumptions: list[CheckedAssumption]
    """The paper's assumptions, each with what was found."""
    grid: MapLayout | None
    """None unless the environment has a map."""
    model: SampledModel | None
    """None for an exact chain."""
    start: StartValue | None = None
    """None where the start is unknown, or the problem is not about a policy's discounted values."""

    @property
    def misspecified(self) -> bool:
        """Whether the chain is a sampled model that the real steps contradict."""
        return self.model is not None and self.model.is_environment is False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProblemResult(Result, ProblemFacts):
    """A result about one problem. Build a subclass with `**description.data`."""
