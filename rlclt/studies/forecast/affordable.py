"""The forecast beside a simulation, wherever it costs only seconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.errors import RlcltError
from rlclt.distances.calibration import TOLERANCE
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import Limit
from rlclt.exact.forecasting import Forecast
from rlclt.exact.outlook import Outlook, outlook_of
from rlclt.exact.references import reference_for
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.studies.common.checkpoints import log_grid, once_averaging

HORIZON = 10**12
SECOND_MOMENTS = 12_000
"""The size up to which a forecast with covariances takes a few seconds."""
FIRST_MOMENTS = 30_000


@dataclass(frozen=True, eq=False)
class Prediction:
    forecast: Forecast
    outlook: Outlook
    tolerance: float = TOLERANCE

    @property
    def complete(self) -> bool:
        return self.forecast.covariance is not None

    @property
    def steps_needed(self) -> float | None:
        return self.outlook.steps_for_coverage(self.tolerance)

    def sentence(self) -> str:
        basis = "By the exact forecast" if self.complete else "Going by the exact bias alone"
        if self.steps_needed is None:
            return (
                f"{basis}, more than n = {text.count(self.forecast.plan.horizon)} steps are needed."
            )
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


def predict(problem: Problem, plan: Plan, limit: Limit, rough: bool = False) -> Prediction | None:
    """The forecast at the plan's checkpoints and beyond, or None if it is not to be had."""
    if (
        plan.data_dependent
        or forecasting.size_of(problem, second=False) * problem.chain.period > FIRST_MOMENTS
    ):
        return None
    beyond = (
        log_grid(1.5 * plan.horizon, HORIZON, 2) if plan.horizon < HORIZON / 2 else np.zeros(0, int)
    )
    points = log_grid(1e3, 1e10, 2) if rough else np.append(plan.checkpoints, beyond)
    most = SECOND_MOMENTS / problem.chain.period
    try:
        plan = once_averaging(plan.at(points))
        forecast = forecasting.forecast_plan(problem, plan, most, tolerance=1e-2)
        reference = reference_for(problem, plan, limit)
        return Prediction(forecast, outlook_of(forecast, reference, problem.recursion.readout))
    except RlcltError:
        return None
