"""Checkpoints for a study, where the user gave only the steps, or nothing."""

from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Ints
from rlclt.problems.plan import Plan, as_checkpoints
from rlclt.problems.problem import Problem


def log_grid(first: float, last: float, per_decade: int) -> Ints:
    """Round numbers of steps, evenly spaced on a log axis, from about `first` to `last`.

    >>> log_grid(100, 5000, 2)
    array([ 100,  320, 1000, 3200, 5000])
    """
    exponents = np.arange(
        np.ceil(np.log10(first) * per_decade - 1e-9), np.log10(last) * per_decade - 0.25
    )
    points = [float(f"{10 ** (exponent / per_decade):.2g}") for exponent in exponents]
    return np.unique(np.array([*points, last]).round().astype(np.int64))


def round_steps(last: int, count: int) -> Ints:
    """Up to `count` checkpoints that about double, as 1, 2, 5, 10, … do, and end at `last`.

    >>> round_steps(3000, 4)
    array([ 500, 1000, 2000, 3000])
    """
    points = np.outer(10 ** np.arange(14), [1, 2, 5]).ravel()
    return np.append(points[1.4 * points < last], last)[-count:]


def doublings(last: int, count: int) -> Ints:
    """`count` checkpoints that double up to `last`."""
    return np.unique(np.ceil(last / 2.0 ** np.arange(count))).astype(np.int64)


def require_consistent(checkpoints: Any, steps: int | None) -> None:
    if checkpoints is not None and steps is not None and as_checkpoints(checkpoints)[-1] != steps:
        raise RlcltError("The last checkpoint is the number of steps. Give steps or checkpoints.")


def spanning(
    problem: Problem, checkpoints: Any, steps: int | None, grid: Ints, *chosen: Any
) -> Plan:
    """The plan at the user's checkpoints, or else at those of `grid` that have an average."""
    require_consistent(checkpoints, steps)
    if checkpoints is not None:
        return Plan.resolve(problem, checkpoints, *chosen)
    return once_averaging(Plan.resolve(problem, grid, *chosen))


def once_averaging(plan: Plan) -> Plan:
    """Without the checkpoints before the scheme's first weight, as during a burn-in."""
    points = plan.checkpoints.tolist()
    kept = [n for n in points if plan.weights([n], n)[0] > 0 or plan.weight_sum(n) > 0]
    if not kept:
        raise plan.weightless(plan.horizon)
    return plan.at(kept)
