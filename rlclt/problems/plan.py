"""The resolved schedule, averaging, checkpoints, θ_0 and start. It alone calls those plugins."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import limits
from rlclt.base.checks import as_count, as_distribution, as_number
from rlclt.base.errors import RlcltError, unknown_name
from rlclt.base.types import Floats, Ints
from rlclt.chains.chain import Chain
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Facts
from rlclt.hooks.specs import Spec
from rlclt.problems.mean_field import spectrum
from rlclt.problems.problem import Problem
from rlclt.problems.sums import long_sum

CLOCKS = ("steps", "visits")


@dataclass(frozen=True)
class OnVisits:
    """Any schedule on the per-state visit clock, as `clock=visits` in a spec asks for.

    A state's update takes the step ε_N, where N counts the earlier visits to that state.
    """

    schedule: Any


@dataclass(frozen=True, eq=False)
class Plan:
    """How to run a problem. ε_k makes θ_{k+1}, and the estimate at n weighs θ_1 … θ_n."""

    schedule: Plugin
    averaging: Plugin
    checkpoints: Ints
    theta0: Floats
    start: Floats
    """The law of the first state."""
    on_visits: bool = False
    start_choice: Any = None
    """The start as it was given."""
    times: float = 1.0
    """A factor on every step, as `times=` in any schedule's spec asks for."""

    @classmethod
    def resolve(
        cls,
        problem: Problem,
        checkpoints: Any,
        schedule: Any = defaults.SCHEDULE,
        averaging: Any = defaults.AVERAGING,
        theta0: Any = None,
        start: Any = None,
    ) -> "Plan":
        if not isinstance(problem, Problem):
            raise RlcltError("This needs a Problem. Make one with Problem(chain, gamma=...).")
        points = as_checkpoints(checkpoints)
        schedule, on_visits, times = _common_options(schedule)
        if on_visits and not problem.theta_is_values:
            raise RlcltError(
                "The visit clock needs tabular TD(0): with shared parameters it would reweigh "
                "the states and move θ*. Leave out clock=visits."
            )
        facts = functools.partial(facts_of, problem, int(points[-1]), on_visits)
        plan = cls(
            Plugin.resolve("schedule", schedule).bound(facts),
            Plugin.resolve("averaging", averaging).bound(facts),
            points,
            problem.theta0 if theta0 is None else problem.parameters(theta0, "theta0"),
            start_distribution(problem.chain, start),
            on_visits,
            start,
            times,
        )
        if plan.on_visits and plan.stateful:
            raise RlcltError(f"{plan.schedule.name} keeps its own clock. Leave out clock=visits.")
        return plan

    def at(self, checkpoints: Any) -> "Plan":
        """The same plan with other checkpoints."""
        return dataclasses.replace(self, checkpoints=as_checkpoints(checkpoints))

    @property
    def horizon(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def stateful(self) -> bool:
        """Whether the steps come from a `StepRule`, not a schedule."""
        return not hasattr(self.schedule.instance, "step_sizes")

    @property
    def data_dependent(self) -> bool:
        return self.on_visits or self.stateful

    @property
    def schedule_spec(self) -> str:
        """The schedule with its resolved numbers, to record or to paste into `--schedule`."""
        spec = self.schedule.spec
        common = ["clock=visits"] * self.on_visits + [f"times={self.times}"] * (self.times != 1)
        return f"{spec}{',' if ':' in spec else ':'}{','.join(common)}" if common else spec

    def step_sizes(self, k: Any) -> Floats:
        return self.times * self.schedule.nonnegative("step_sizes", np.asarray(k, dtype=np.float64))

    def rule_start(self, replicates: int) -> Any:
        return self.schedule.call("start", replicates, len(self.theta0))

    def rule_steps(self, memory: Any, k: int, direction: Floats) -> Floats:
        """A `StepRule`'s steps. They may be NaN only for a replicate that has diverged."""
        with self.schedule.blamed():
            steps = np.asarray(self.schedule.instance.steps(memory, k, direction), np.float64)
        if steps.shape not in (direction.shape, (len(direction), 1)):
            raise self.schedule.fault(
                f"returned steps of shape {steps.shape} for {direction.shape}"
            )
        if not steps.min() >= 0 and (~(steps >= 0) & (np.abs(direction) < 1e100)).any():
            raise self.schedule.fault(f"returned a step that is negative or NaN at k = {k}")
        return self.times * steps

    def weights(self, k: Any, n: int) -> Floats:
        """The unnormalised weights of θ_k in the estimate at n."""
        return self.averaging.nonnegative("weights", np.asarray(k, dtype=np.float64), int(n))

    def step_breakpoints(self, n: int) -> list[int]:
        """The declared k ≤ n at which ε_k jumps away from ε_{k−1}."""
        return _breakpoints(self.schedule, n)

    def weight_breakpoints(self, n: int) -> list[int]:
        """The declared k at which the weight of θ_k jumps away from that of θ_{k−1}."""
        return _breakpoints(self.averaging, n)

    def weight_sum(self, n: int, power: int = 1) -> float:
        return long_sum(lambda k: self.weights(k, n) ** power, 1, n, self.weight_breakpoints(n))

    def window(self, n: int) -> float:
        """1/Σw² over normalised weights: how many iterates the estimate at n is worth."""
        total = self.weight_sum(n)
        if not total > 0:
            raise self.weightless(n)
        return total**2 / self.weight_sum(n, power=2)

    def weightless(self, n: int) -> RlcltError:
        return self.averaging.fault(
            f"gives no weight to any iterate at n = {n}. Start the checkpoints later"
        )

    @functools.cached_property
    def decay(self) -> float | None:
        """The δ of ε_k ~ k^−δ: as declared, or else as the steps show far out."""
        if self.stateful or (declared := self.schedule.declared("decay")) is not None:
            return None if self.stateful else declared
        try:
            with np.errstate(all="ignore"):
                near, far = self.step_sizes([1e11, 1e15])
        except RlcltError:  # a table of steps, say, has nothing so far out
            near, far = self.step_sizes([self.horizon // 4, self.horizon - 1])
            return round(math.log(near / far, 4), 3) if near * far > 0 else None
        return round(math.log10(near / far) / 4, 3) if near * far > 0 else math.inf


def as_checkpoints(checkpoints: Any) -> Ints:
    """Whole numbers of steps, in ascending order."""
    given = np.atleast_1d(np.asarray(checkpoints, dtype=object))
    limits.require_within(len(given), limits.MAX_CHECKPOINTS, "checkpoints", "Use fewer.")
    points = [as_count(n, "A checkpoint") for n in given]
    if not points or points != sorted(set(points)):
        raise RlcltError(f"checkpoints must rise strictly, like [1000, 10000], not {points}.")
    limits.require_within(points[-1], limits.MAX_STEPS, "steps", "Use fewer.")
    return np.array(points, dtype=np.int64)


def facts_of(problem: Problem, horizon: int, on_visits: bool = False) -> Facts:
    field = problem.mean_field
    field.require_stable()
    slowest = field.lambda_min
    if on_visits:
        slowest = float(spectrum(field.a_bar / problem.chain.stationary[:, None])[0].real)
    return Facts(slowest, problem.recursion.gain, horizon, problem.gamma)


def start_distribution(chain: Chain, start: Any) -> Floats:
    """None for the environment's own, "stationary", one state, or a distribution."""
    if start is None and chain.start is not None:
        return chain.start
    if start is None or (isinstance(start, str) and start == "stationary"):
        return chain.stationary
    labels = [str(state) for state in chain.states.tolist()]
    if str(start) in labels:
        return np.eye(1, len(chain), labels.index(str(start))).ravel()
    if np.ndim(start) == 0:
        raise RlcltError(
            f"The start {start!r} is not a kept state. Give a state such as {labels[0]}, "
            "'stationary', or a distribution."
        )
    if len(start) == len(chain.model.observations):
        start = np.asarray(start)[chain.kept]
    return as_distribution(start, len(chain), "The start, over the kept states,")


def _common_options(schedule: Any) -> tuple[Any, bool, float]:
    """The schedule apart from the options that every spec takes: `clock` and `times`."""
    if isinstance(schedule, OnVisits):
        inner, _, times = _common_options(schedule.schedule)
        return inner, True, times
    if not isinstance(schedule, str):
        return schedule, False, 1.0
    spec = Spec.parse(schedule)
    options = dict(spec.options)
    clock, times = options.pop("clock", "steps"), as_number(options.pop("times", 1), "times")
    if clock not in CLOCKS:
        raise unknown_name("clock", clock, CLOCKS)
    if times <= 0:
        raise RlcltError(f"times must be above 0, not {times}.")
    return Spec(spec.name, options), clock == "visits", times


def _breakpoints(plugin: Plugin, n: int) -> list[int]:
    declared = getattr(plugin.instance, "breakpoints", ())
    with plugin.blamed():
        points = declared(int(n)) if callable(declared) else declared
        return sorted({math.ceil(k) for k in points if 0 < k <= n})
