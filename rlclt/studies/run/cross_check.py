"""The user's own runs against the kernel's, at the same settings: a test for bugs."""

import dataclasses

import numpy as np

from rlclt.base import text
from rlclt.base.status import Status
from rlclt.montecarlo.engines.choosing import engine_for
from rlclt.montecarlo.executors import Workers
from rlclt.montecarlo.simulation import Sample, run_plan
from rlclt.problems.problem import Problem
from rlclt.reports.document import Verdict
from rlclt.studies.common.untyped import Result

_CHANCE = 1e-3
_REPLICATES = (64, 4_096)


def with_cross_check(result: Result, problem: Problem, theirs: Sample, budget: float) -> Result:
    """Two-sample Kolmogorov–Smirnov tests of each state's value at each checkpoint.

    They assume no shape, so they hold at any n, long before the limit does.
    """
    from scipy import stats  # a second's import, which the main job need not pay

    plan, readout = theirs.plan, problem.recursion.readout
    affordable = int(budget / (plan.horizon * engine_for(problem, plan).cost))
    if affordable < _REPLICATES[0]:
        notice = (
            "The runs are too long to be checked against the kernel's within the default budget."
        )
        return dataclasses.replace(result, notices=[*result.notices, notice])
    # Another seed, since the user's runs may have replayed this one's transitions.
    ours = run_plan(problem, plan, min(affordable, _REPLICATES[1]), theirs.seed + 1, Workers())
    rows = readout[np.unique(np.linspace(0, readout.shape[0] - 1, 500).astype(int))]
    grain = 1e-9 * max(float(np.abs(rows @ ours.estimates[-1].T).max()), 1e-300)
    p_values = np.array(
        [
            # Rounded, so that values which are equal but for the order of a sum count as ties.
            stats.ks_2samp(
                *(np.round(rows @ x.T / (1e3 * grain)) for x in pair), axis=1, method="asymp"
            ).pvalue
            for pair in zip(theirs.estimates[:, :20_000], ours.estimates, strict=True)
        ]
    )
    adjusted = min(float(p_values.min()) * p_values.size, 1.0)
    data = {**result.data, "cross_check": {"agrees": adjusted >= _CHANCE, "p_value": adjusted}}
    if adjusted >= _CHANCE:
        agreed = (
            " The runs agree in distribution with rlclt's own at these settings "
            f"({text.p_value(adjusted)})."
        )
        return dataclasses.replace(
            result, data=data, verdict=Verdict(result.verdict.status, result.verdict.text + agreed)
        )
    first = plan.checkpoints[np.argmax(p_values.min(axis=1) * p_values.size < _CHANCE)]
    verdict = Verdict(
        Status.BIASED,
        "These runs are not what this algorithm gives at these settings: from n = "
        f"{text.count(first)} their distribution differs from rlclt's own "
        f"({text.p_value(adjusted)}). Suspect a bug, or another γ, policy, schedule, θ_0 or "
        "start. Feed rlclt.replay's transitions to your code to find the first step that differs.",
    )
    return dataclasses.replace(result, data=data, verdict=verdict)
