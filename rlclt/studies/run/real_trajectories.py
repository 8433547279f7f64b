"""The main job on an environment's real trajectories, for observations that are not Markov."""

import dataclasses
from typing import Any

import numpy as np

from rlclt.base.checks import as_count, as_seed
from rlclt.base.errors import RlcltError
from rlclt.base.linalg import row_variances
from rlclt.base.types import Seed
from rlclt.distances.comparison import require_enough, resolve_metrics
from rlclt.distances.measuring import gaussian
from rlclt.exact.asymptotics import limit
from rlclt.exact.references import reference_for
from rlclt.hooks import defaults
from rlclt.kernels.engine import Iterates
from rlclt.kernels.tables import tables_of
from rlclt.logs.summaries import td_recursion
from rlclt.montecarlo.averages import Averages
from rlclt.montecarlo.simulation import Sample, divergence_bound
from rlclt.montecarlo.stores import InMemory
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.reports.document import Verdict
from rlclt.studies.common.checkpoints import doublings, once_averaging
from rlclt.studies.common.real_log import real_log
from rlclt.studies.common.untyped import Result
from rlclt.studies.run.assessment import Assessment


def evaluate_real(
    problem: Problem,
    replicates: int = 100,
    seed: Seed = 0,
    *,
    schedule: Any = defaults.SCHEDULE,
    averaging: Any = defaults.AVERAGING,
    metrics: Any = None,
    theta0: Any = None,
) -> Result:
    """Cut a sampled chain's own steps into `replicates` pieces, and run TD on each.

    θ* and Γ come from the whole sample, with no Markov assumption. Their uncertainty is part
    of the floors. A longer run needs a larger sample.
    """
    require_enough(as_count(replicates, "replicates"))
    summary, key = real_log(problem), as_seed(seed)
    length = summary.count // replicates
    if length < 64:
        raise RlcltError(
            f"{summary.count:,} steps are too few for {replicates} replicates. Sample more."
        )
    plan = once_averaging(Plan.resolve(problem, doublings(length, 6), schedule, averaging, theta0))
    if (
        plan.data_dependent
        or plan.decay == 1
        or plan.averaging.declared("variance_factor") == np.inf
    ):
        raise RlcltError(
            "On real trajectories the limit is known for averages with steps k^−δ only. Use those."
        )
    steps = summary.log.transitions(np.flatnonzero(summary.usable)[: length * replicates])
    iterates = Iterates(
        tables_of(td_recursion(steps, summary.features, summary.gamma)), plan.theta0, replicates
    )
    averages = Averages(plan, iterates)
    rows = np.arange(len(steps)).reshape(replicates, -1)
    estimates = []
    for first, stop in zip([0, *plan.checkpoints], plan.checkpoints, strict=False):
        weights = averages.running_weights(first, stop)
        iterates.consume(
            rows[:, first:stop].copy(), plan.step_sizes(np.arange(first, stop)), weights
        )
        estimates.append(averages.take()[:, : problem.dimension])

    psi, readout = summary.influence * np.sqrt(summary.count), problem.recursion.readout
    modelled = limit(problem, plan.theta0)
    theta_star = summary.field.fixed_point(plan.theta0)
    real = dataclasses.replace(
        modelled,
        theta_star=theta_star,
        values=np.asarray(readout @ theta_star),
        covariance=psi.T @ psi,
        value_variances=row_variances(readout, psi.T @ psi),
    )
    reference, rng = reference_for(problem, plan, real), np.random.default_rng(key)
    plausible = []
    if reference.covariance is not None and psi.any():
        factor = np.trace(reference.covariance) / np.trace(real.covariance)
        redrawn = (psi[rng.integers(len(psi), size=len(psi))] for _ in range(6))
        plausible = [gaussian(factor * each.T @ each, problem.dimension) for each in redrawn]
    plugins = resolve_metrics(metrics, problem.dimension)
    assessment = Assessment(
        problem, plan, real, reference, plugins, key, replicates, plausible=plausible
    )
    sample = Sample(
        plan, key, InMemory(np.array(estimates)), divergence_bound(problem, plan.theta0)
    )
    result = assessment.result(sample, forecast=False)
    said = result.verdict.text.partition(" All of this is about a model")[0]
    caveat = (
        " This is TD on the real trajectories, against θ* and Γ estimated from all "
        f"{summary.count:,} steps."
    )
    options = {k: v for k, v in result.experiment.items() if k not in ("checkpoints", "start")}
    return dataclasses.replace(
        result,
        title=f"The error on real trajectories of {problem.settings['source']}",
        verdict=Verdict(result.verdict.status, said + caveat),
        experiment=options | {"real": True},
    )
