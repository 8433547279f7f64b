"""The main job: how the error is distributed, and whether the limit's intervals hold yet."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from rlclt.base.checks import as_count, as_floats, as_seed
from rlclt.base.errors import RlcltError
from rlclt.base.types import Seed
from rlclt.distances.comparison import require_enough, resolve_metrics
from rlclt.exact.asymptotics import limit
from rlclt.exact.references import reference_for
from rlclt.hooks import defaults
from rlclt.montecarlo.engines.choosing import engine_for
from rlclt.montecarlo.executors import Workers
from rlclt.montecarlo.simulation import Sample, divergence_bound, run_plan
from rlclt.montecarlo.stores import InMemory
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.reports import folders
from rlclt.studies.common.checkpoints import once_averaging, require_consistent, round_steps
from rlclt.studies.common.untyped import Result
from rlclt.studies.run.assessment import Assessment
from rlclt.studies.run.cross_check import with_cross_check

BUDGET = 2**32
"""How many tabular updates a run takes by default: some ten seconds on two cores."""
REPLICATES = 2_048

_FEWEST_REPLICATES = 256
_FEWEST_STEPS, _RELAXATION_TIMES = 2**18, 2**15
_CHECKPOINTS = 11


def evaluate(
    problem: Problem,
    checkpoints: Any = None,
    replicates: int | None = None,
    seed: Seed = 0,
    *,
    steps: int | None = None,
    schedule: Any = defaults.SCHEDULE,
    averaging: Any = defaults.AVERAGING,
    metrics: Any = None,
    theta0: Any = None,
    start: Any = None,
    threads: int | None = None,
    executor: Any = None,
    forecast: bool = True,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Result:
    """Simulate, then compare with the limit.

    Checkpoints about double up to `steps`. With `out`, the run is saved as it goes: the same call
    resumes it, and one with more replicates extends it.
    """
    chosen = (schedule, averaging, theta0, start)
    plan, replicates = budgeted(problem, checkpoints, steps, replicates, *chosen)
    found, workers = limit(problem, plan.theta0), Workers(threads, executor)
    reference = reference_for(problem, plan, found)
    plugins = resolve_metrics(metrics, problem.dimension)
    assessment = Assessment(problem, plan, found, reference, plugins, as_seed(seed), replicates)
    if out is None:
        return assessment.result(
            run_plan(problem, plan, replicates, assessment.seed, workers), forecast
        )
    with folders.claimed(out, overwrite) as folder:
        folder.admit_run(assessment.settings())
        sample = run_plan(problem, plan, replicates, assessment.seed, workers, folder.shards)
        result = assessment.result(sample, forecast)
        folder.write(result)
    return result


def budgeted(
    problem: Problem, checkpoints: Any, steps: int | None, replicates: int | None, *chosen: Any
) -> tuple[Plan, int]:
    """The plan and the replicates, with what was left open set by the problem and the budget."""
    require_consistent(checkpoints, steps)
    horizon = _FEWEST_STEPS if steps is None else as_count(steps, "steps")
    plan = Plan.resolve(problem, [horizon] if checkpoints is None else checkpoints, *chosen)
    affordable = BUDGET / engine_for(problem, plan).cost
    if checkpoints is None:
        if steps is None:
            problem.mean_field.require_stable()
            useful = _RELAXATION_TIMES * problem.recursion.gain / problem.mean_field.lambda_min
            wanted = min(max(useful, horizon), affordable / REPLICATES)
            horizon = max(int(float(f"{wanted:.0e}")), 100)
        plan = once_averaging(Plan.resolve(problem, round_steps(horizon, _CHECKPOINTS), *chosen))
    if replicates is None:
        replicates = int(np.clip(8 * affordable / plan.horizon, _FEWEST_REPLICATES, REPLICATES))
    require_enough(as_count(replicates, "replicates"))
    return plan, int(replicates)


def compare(
    problem: Problem,
    estimates: Any,
    checkpoints: Any,
    *,
    averaging: Any = defaults.AVERAGING,
    schedule: Any = None,
    metrics: Any = None,
    theta0: Any = None,
    start: Any = None,
    seed: Seed = 0,
) -> Result:
    """The main job on the user's own (checkpoints, replicates, d) unscaled estimates.

    With their `schedule`, the runs are also tested against the kernel's, which exposes bugs.
    Without it, the steps are assumed to decay as k^−δ, with ½ < δ < 1.
    """
    plan = Plan.resolve(
        problem,
        checkpoints,
        defaults.SCHEDULE if schedule is None else schedule,
        averaging,
        theta0,
        start,
    )
    runs = as_floats(estimates, "The estimates", finite=False)
    runs = runs[None] if runs.ndim == 2 and len(plan.checkpoints) == 1 else runs
    if runs.ndim != 3 or len(runs) != len(plan.checkpoints):
        raise RlcltError(
            f"The estimates have shape {runs.shape}. Give (checkpoints, replicates, features), "
            f"with {len(plan.checkpoints)} checkpoints first."
        )
    runs = np.ascontiguousarray(runs[:, :, problem.columns_of(runs.shape[2], "Each estimate")])
    require_enough(runs.shape[1])
    found = limit(problem, plan.theta0)
    reference = reference_for(problem, plan, found)
    if schedule is None:
        if reference.description.startswith("ε_n"):
            raise RlcltError(
                f"The limit of {plan.averaging.name} depends on the steps. Give the schedule too."
            )
        reference = dataclasses.replace(reference, expected_rate=None)
    plugins, key = resolve_metrics(metrics, problem.dimension), as_seed(seed)
    assessment = Assessment(
        problem,
        plan,
        found,
        reference,
        plugins,
        key,
        runs.shape[1],
        own_runs=True,
        steps_known=schedule is not None,
    )
    sample = Sample(plan, key, InMemory(runs), divergence_bound(problem, plan.theta0))
    result = assessment.result(sample, forecast=schedule is not None)
    if schedule is None or sample.diverged.any():
        return result
    return with_cross_check(result, problem, sample, BUDGET)
