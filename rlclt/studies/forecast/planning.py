"""The forecast as a result: coverage, error and distance at each n, and the steps needed."""

from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.checks import as_count, as_number
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.status import Status
from rlclt.base.types import Floats
from rlclt.distances.calibration import TOLERANCE
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import Limit, limit
from rlclt.exact.outlook import Outlook, local_slopes, outlook_of
from rlclt.exact.references import Reference, reference_for
from rlclt.hooks import defaults
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.reports.document import Table, Verdict
from rlclt.studies.common.checkpoints import log_grid, spanning
from rlclt.studies.common.description import describe
from rlclt.studies.common.reruns import experiment_of, plan_settings
from rlclt.studies.common.untyped import Result
from rlclt.studies.forecast.affordable import HORIZON, Prediction
from rlclt.tables.cells import label_of

_BOUNDS = ("w1_lower", "bures", "w2_lower")


def outlook(
    problem: Problem,
    checkpoints: Any = None,
    *,
    steps: int | None = None,
    schedule: Any = defaults.SCHEDULE,
    averaging: Any = defaults.AVERAGING,
    theta0: Any = None,
    start: Any = None,
    tolerance: float = TOLERANCE,
    target_error: float | None = None,
    state: Any = None,
) -> Result:
    """What `rlclt forecast` reports, by default from n = 100 to 10¹².

    It gives the n from which every state's coverage is within `tolerance` of 95%, and the n from
    which the root mean squared error, of `state` or of every state, is within `target_error`.
    """
    if not 0 < as_number(tolerance, "tolerance") < 1:
        raise RlcltError(f"tolerance is a share, such as 0.02 for two points, not {tolerance}.")
    state = label_of(state)
    row = _row_of(problem, state, target_error)
    horizon = HORIZON if steps is None else as_count(steps, "steps")
    grid = log_grid(min(100, horizon), horizon, 2)
    plan = spanning(problem, checkpoints, steps, grid, schedule, averaging, theta0, start)
    found = limit(problem, plan.theta0)
    reference, described = reference_for(problem, plan, found), describe(problem, found)
    forecast = forecasting.forecast_plan(
        problem, plan, exact_until=forecasting.exact_until(problem)
    )
    view = outlook_of(forecast, reference, problem.recursion.readout)
    prediction = Prediction(forecast, view, tolerance)
    target = None
    if target_error is not None:
        target = {
            "error": target_error,
            "state": state,
            "steps": view.steps_for_error(target_error, row),
        }
    curves = {
        "worst_coverage": view.worst_coverage,
        "largest_rmse": view.rmse.max(axis=1),
        "largest_bias": np.abs(view.bias).max(axis=1),
        **{name: getattr(view, name) for name in _BOUNDS},
    }
    slopes = {name: local_slopes(plan.checkpoints, curves[name]) for name in _BOUNDS}
    data = (
        described.data
        | prediction.data()
        | curves
        | {
            "reference": {"scale": reference.scale, "covariance": reference.covariance},
            "bias": forecast.bias,
            "finite_covariance": forecast.covariance,
            "mse": forecast.mse,
            "stride_error": forecast.error,
            "coverage": view.coverage,
            "rmse": view.rmse,
            "slopes": slopes,
            "target": target,
        }
    )
    options = plan_settings(plan) | {
        "tolerance": tolerance,
        "target_error": target_error,
        "state": state,
    }
    arrays, experiment, notices = experiment_of(
        "forecast", problem, options, plan.schedule, plan.averaging
    )
    verdict = _verdict(prediction, reference, found)
    wanted = _target_sentence(problem, plan, target, row) if target else ""
    return Result(
        "forecast",
        f"The exact error on {problem.settings['source']}",
        Verdict(verdict.status, verdict.text + wanted + described.caveat),
        problem.settings | options,
        data,
        [_table(view, curves, slopes["w2_lower"], forecast.error.max()), *described.tables],
        [*described.notices, *forecast.notices, *notices],
        {"n": plan.checkpoints} | curves,
        arrays,
        experiment,
    )


def _row_of(problem: Problem, state: Any, target_error: float | None) -> int | None:
    if target_error is not None and as_number(target_error, "The target error") <= 0:
        raise RlcltError(f"The target error must be above 0, not {target_error}.")
    if state is None:
        return None
    if target_error is None:
        raise RlcltError("A state is chosen for a target error. Give the target error too.")
    labels = problem.labels.tolist()
    if state not in labels:
        raise RlcltError(f"{state!r} is not a kept state. Choose from {some_of(labels, 12)}.")
    return int(labels.index(state))


def _verdict(prediction: Prediction, reference: Reference, found: Limit) -> Verdict:
    if not reference.centres:
        return Verdict(
            Status.BIASED, f"This schedule never centres on θ*. {reference.description}."
        )
    if found.degenerate:
        return Verdict(
            Status.DEGENERATE, "The limit has no noise (Γ = 0), so the error is all transient."
        )
    if reference.covariance is None:
        return Verdict(
            Status.UNKNOWN_LIMIT, f"{reference.description}. So there is no coverage to forecast."
        )
    return Verdict(
        Status.FORECAST,
        f"{prediction.sentence().removesuffix('.')} before the limit's 95% interval covers within "
        f"{100 * prediction.tolerance:g} points of 95% in every state. That treats the error as "
        "Gaussian, with "
        + ("its exact mean and covariance." if prediction.complete else "the limit's covariance."),
    )


def _target_sentence(problem: Problem, plan: Plan, target: dict[str, Any], row: int | None) -> str:
    where = "every state" if row is None else problem.name_of(row)
    needed = target["steps"]
    if needed is None:
        steps = f"is not shown by n = {text.count(plan.horizon)}"
    elif needed == plan.checkpoints[0]:
        steps = f"takes n = {text.count(needed)} steps or fewer"
    else:
        steps = f"takes about n = {text.roughly(needed)} steps"
    return f" A root mean squared error of {target['error']:g} in {where} {steps}."


def _table(view: Outlook, curves: dict[str, Floats], slopes: Floats, error: float) -> Table:
    def figures(name: str) -> list[str]:
        return [f"{value:.3g}" if np.isfinite(value) else "–" for value in curves[name]]

    columns = {
        "n": [text.count(n) for n in view.checkpoints],
        "coverage": [text.percent(share, 1000) for share in view.worst_coverage],
        "largest rmse": figures("largest_rmse"),
        "largest bias": figures("largest_bias"),
        "W₁ ≥": figures("w1_lower"),
        "W₂ ≥": figures("w2_lower"),
        "its slope": [text.to_error(slope, 0.04) for slope in slopes],
    }
    note = (
        "Coverage is of the state furthest from 95%, were the error Gaussian. Errors are of the "
        "values, and distances of the scaled θ. The strides' own error is about "
        f"{error + 1e-12:.0e}, relative."
    )
    return Table.of("At each n", columns, note)
