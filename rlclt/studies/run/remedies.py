"""Other ways to run the same problem that would give honest intervals sooner."""

import math
from dataclasses import dataclass

from rlclt.base.records import Record
from rlclt.problems.plan import Plan
from rlclt.studies.forecast.affordable import predict
from rlclt.studies.run.design import Design
from rlclt.studies.run.forecast_check import CheckedForecast

# What got the benchmarks to honest intervals soonest; docs/step-sizes.md has the comparison.
FORGET_THE_START = ("auto", "tail")
SHRINK_THE_STEPS = ("auto:delta=0.85,hold=1", "tail")


@dataclass(frozen=True, eq=False)
class BetterPlan(Record):
    schedule: str
    averaging: str
    steps_needed: float
    """By the forecast."""


def better_plan(design: Design, forecast: CheckedForecast) -> BetterPlan | None:
    """A plan that needs under half the steps, where the run's own would need many more."""
    problem, own = design.problem, design.plan
    fewest, best = forecast.steps_needed or math.inf, None
    if forecast.contradicted or fewest <= 4 * own.horizon:
        return None
    for schedule, averaging in (FORGET_THE_START, SHRINK_THE_STEPS):
        plan = Plan.resolve(problem, [own.horizon], schedule, averaging, own.theta0, own.start)
        other = predict(problem, plan, design.limit, rough=True)
        if other and other.steps_needed and other.steps_needed < fewest / 2:
            fewest = other.steps_needed
            best = BetterPlan(schedule, averaging, fewest)
        if fewest <= own.horizon:
            break
    return best
