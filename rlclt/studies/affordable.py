"""The forecast beside a simulation, wherever it costs only seconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.errors import RlcltError
from rlclt.base.types import Ints
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import Limit
from rlclt.exact.forecasting import Forecast
from rlclt.exact.outlook import Outlook, outlook_of
from rlclt.exact.references import reference_for
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem

HORIZON = 10**12
SECOND_MOMENTS = 12_000
"""The size up to which a forecast with covariances takes a few seconds."""
_FIRST_MOMENTS = 30_000


@dataclass(frozen=True, eq=False)
class Prediction:
    forecast: Forecast
    outlook: Outlook
    tolerance: float = 0.02

    @property
    def complete(self) -> bool:
        return self.forecast.covariance is not None

    @property
    def steps_needed(self) -> float | None:
        return self.outlook.steps_for_coverage(self.tolerance)

    def sentence(self) -> str:
        basis = "By the exact forecast" if self.complete else "Going by the exact bias alone"
        if self.steps_needed is None:
            return f"{basis}, more than n = {text.count(self.forecast.plan.horizon)} steps are needed."
        if self.steps_needed == self.forecast.checkpoints[0]:
            return f"{basis}, n = {text.count(self.steps_needed)} steps or fewer are needed."
        return f"{basis}, about n = {text.roughly(self.steps_needed)} steps are needed."

    def data(self) -> dict[str, Any]:
        outlook = self.outlook
        return {
            "checkpoints": outlook.checkpoints,
            "complete": self.complete,
            "worst_coverage": outlook.worst_coverage,
            "w1_lower": outlook.w1_lower,
            "w2_lower": outlook.w2_lower,
            "bures": outlook.bures,
            "steps_needed": self.steps_needed,
        }


def log_grid(first: float, last: float, per_decade: int) -> Ints:
    """Round numbers of steps, evenly spaced on a log axis, from about `first` to `last`."""
    exponents = np.arange(np.ceil(np.log10(first) * per_decade - 1e-9), np.log10(last) * per_decade - 0.25)
    points = [float(f"{10 ** (exponent / per_decade):.2g}") for exponent in exponents]
    return np.unique(np.array([*points, last]).round().astype(np.int64))


def prediction_of(problem: Problem, plan: Plan, limit: Limit, **options: Any) -> Prediction:
    forecast = forecasting.forecast_plan(problem, plan, **options)
    return Prediction(forecast, outlook_of(forecast, reference_for(problem, plan, limit), problem.recursion.readout))


def predict(problem: Problem, plan: Plan, limit: Limit, rough: bool = False) -> Prediction | None:
    """The forecast at the plan's checkpoints and beyond, or None if it is not to be had."""
    if plan.data_dependent or forecasting.size_of(problem, second=False) * problem.chain.period > _FIRST_MOMENTS:
        return None
    beyond = log_grid(1.5 * plan.horizon, HORIZON, 2) if plan.horizon < HORIZON / 2 else np.zeros(0, int)
    points = log_grid(1e3, 1e10, 2) if rough else np.append(plan.checkpoints, beyond)
    most = SECOND_MOMENTS / problem.chain.period
    try:
        return prediction_of(problem, plan.at(points), limit, most_second_moments=most, tolerance=1e-2)
    except RlcltError:
        return None
