"""The chain, the assumptions, θ* and Γ, with no simulation."""

import dataclasses

import numpy as np

from rlclt.base.status import Status
from rlclt.exact.asymptotics import limit
from rlclt.problems.problem import Problem
from rlclt.reports.document import Verdict
from rlclt.studies.common.description import MOST_ROWS, describe, states_table
from rlclt.studies.common.reruns import experiment_of
from rlclt.studies.common.untyped import Result


def inspect(problem: Problem) -> Result:
    """The limit as a result, which can be printed, plotted and saved."""
    found = limit(problem)
    described, deviations = describe(problem, found), np.sqrt(found.value_variances)
    arrays, experiment, notices = experiment_of("inspect", problem, {})
    if found.degenerate:
        verdict = Verdict(
            Status.DEGENERATE, "The limit has no noise: Γ is zero." + described.caveat
        )
    else:
        noisiest = int(np.argmax(deviations))
        verdict = Verdict(
            Status.STABLE,
            "Averaging has a Gaussian limit. In it the least certain value, of "
            f"{problem.name_of(noisiest)}, has a standard error of {deviations[noisiest]:.3g}/√n. "
            f"`rlclt forecast` tells from which n that holds.{described.caveat}",
        )
    extra = {"√n × standard error": [f"{deviation:.4g}" for deviation in deviations[:MOST_ROWS]]}
    tables = [dataclasses.replace(table, brief=True) for table in described.tables]
    return Result(
        "inspect",
        f"The limit on {problem.settings['source']}",
        verdict,
        problem.settings,
        described.data | {"a_bar": found.a_bar, "sigma": found.sigma},
        [states_table(problem, described.data, extra, brief=True), *tables],
        described.notices + notices,
        {"state": problem.labels, "value": found.values, "limit_deviation": deviations},
        arrays,
        experiment,
    )
