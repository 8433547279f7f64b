"""One schedule and scheme on one problem, scored by the forecast or by simulation."""

import dataclasses
import itertools
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import progress
from rlclt.base.errors import RlcltError
from rlclt.base.progress import Advance
from rlclt.base.types import Floats
from rlclt.distances.measuring import DistanceEstimator, gaussian
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import Limit
from rlclt.exact.march import MomentsDiverge
from rlclt.exact.outlook import outlook_of
from rlclt.exact.references import Reference, reference_for
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.specs import Spec, parse_value
from rlclt.montecarlo.executors import Workers
from rlclt.montecarlo.simulation import run_plan
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.studies.common.measured import clouds_of

_MOST_DOUBLINGS = 8


def expanded(choice: Any) -> list[Any]:
    """A spec for each combination of its options' lists. Objects stay as they are.

    >>> expanded("polynomial:delta=0.6,3/4,scale=2")
    ['polynomial:delta=0.6,scale=2', 'polynomial:delta=0.75,scale=2']
    """
    if not isinstance(choice, str):
        return [choice]
    spec = Spec.parse(choice)
    lists = [_listed(value) for value in spec.options.values()]
    return [
        str(Spec(spec.name, dict(zip(spec.options, values, strict=True))))
        for values in itertools.product(*lists)
    ]


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [parse_value(part) for part in value.strip("[]").split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True, eq=False)
class Contestant:
    problem: Problem
    limit: Limit
    plan: Plan
    schedule: str
    averaging: str


@dataclass(frozen=True, eq=False)
class Score:
    """One entry a checkpoint: infinite where it diverged, and NaN where it is undefined."""

    plan: Plan
    reference: Reference
    mse: Floats
    """The squared error of the values, averaged over the states."""
    distance: Floats
    """√(‖bias‖² + Bures²) to the plan's own limit, over the root of that limit's trace."""
    floor: Floats
    draws: dict[str, Floats]
    """At the last checkpoint: each replicate's squared error, and resampled distances."""


@dataclass(frozen=True)
class Judge:
    """Without `replicates` it forecasts. Every simulation gets the same random numbers."""

    objective: str
    tune: bool
    replicates: int | None = None
    seed: int = 0
    workers: Workers | None = None

    def __call__(self, contestant: Contestant, advance: Advance) -> Score:
        # The inner tasks draw no bars, but are where Ctrl-C is noticed.
        with progress.shown_by(lambda *_: nullcontext(lambda _: advance(0))):
            plan = self._tuned(contestant) if self.tune else contestant.plan
            score = self._score(contestant, plan, self.seed)
        advance(1)
        return score

    def _tuned(self, contestant: Contestant) -> Plan:
        """Halve the steps while that helps, or else double them."""
        plan = contestant.plan

        def scaled(power: int) -> Plan:
            return dataclasses.replace(plan, steps=plan.steps.scaled(2.0**power))

        def loss(power: int) -> float:
            # Other random numbers, so that the winner is not scored on those that chose it.
            score = self._score(contestant, scaled(power).at([plan.horizon]), self.seed + 1)
            return float(
                np.nan_to_num(getattr(score, self.objective)[-1], nan=np.inf, posinf=np.inf)
            )

        best, least = 0, loss(0)
        for direction in (-1, 1):
            for power in range(direction, direction * (_MOST_DOUBLINGS + 1), direction):
                found = loss(power)
                if found < least:
                    best, least = power, found
                elif direction > 0 or math.isfinite(least):
                    break
            if best:
                break
        return scaled(best)

    def _score(self, contestant: Contestant, plan: Plan, seed: int) -> Score:
        reference = reference_for(contestant.problem, plan, contestant.limit)
        size, nothing = _size_of(reference), np.full(len(plan.checkpoints), np.nan)
        lost = Score(plan, reference, np.full_like(nothing, np.inf), nothing, nothing, {})
        if self.replicates is not None:
            return self._simulated(contestant, lost, size, seed)
        try:
            forecast = forecasting.forecast_plan(contestant.problem, plan)
        except MomentsDiverge:
            return lost
        if forecast.covariance is None:
            raise RlcltError(f"{forecast.notices[0]} Sweep by simulation instead.")
        view = outlook_of(forecast, reference, contestant.problem.recursion.readout)
        mse = (view.rmse**2).mean(axis=1)
        return Score(plan, reference, mse, view.w2_lower / size, np.zeros_like(mse), {})

    def _simulated(self, contestant: Contestant, lost: Score, size: float, seed: int) -> Score:
        problem, plan, reference = contestant.problem, lost.plan, lost.reference
        assert self.replicates is not None
        sample = run_plan(problem, plan, self.replicates, seed, self.workers or Workers())
        if sample.diverged.any():
            return lost
        clouds = [cloud for cloud in clouds_of(sample, contestant.limit, reference) if cloud]
        readout, mse = problem.recursion.readout, []
        for cloud, scale in zip(clouds, reference.scale, strict=True):
            pieces = cloud.pieces(width=readout.shape[0])
            errors = np.concatenate([((readout @ p.T / scale) ** 2).mean(axis=0) for p in pieces])
            mse.append(errors.mean())
        score = dataclasses.replace(lost, mse=np.array(mse), draws={"mse": errors})
        if math.isnan(size):
            return score
        law = gaussian(reference.covariance, problem.dimension)
        gauge = DistanceEstimator(Plugin.resolve("metric", "bures"), law, self.replicates, seed)
        found = [gauge.measure(cloud) for cloud in clouds]
        return dataclasses.replace(
            score,
            distance=np.array([each.value for each in found]) / size,
            floor=np.full(len(found), gauge.floor / size),
            draws={**score.draws, "distance": found[-1].resampled / size},
        )


def _size_of(reference: Reference) -> float:
    if reference.covariance is None or not reference.centres:
        return math.nan
    return math.sqrt(np.trace(reference.covariance)) or math.nan
