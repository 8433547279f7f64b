"""Chains on which TD has no single limit, since the walk can get stuck. They still have values."""

import numpy as np

from rlclt.base.types import Floats, Ints
from rlclt.chains import graph
from rlclt.chains.chain import FiniteChain
from rlclt.chains.values import never_finishing
from rlclt.problems.problem import Problem
from rlclt.studies.common.facts import exact_start_value
from rlclt.studies.common.problem_result import MapLayout, ProblemFacts, StartValue
from rlclt.studies.inspection.result import Loops


def loops_of(chain: FiniteChain) -> Loops | None:
    """None if the walk has one closed class, and can end every episode of a task that has them."""
    model, classes = chain.model, len(chain.closed_classes)
    if model.time_limit:
        return None
    if model.start is None or not (model.dynamics or model.transitions).terminated.any():
        return Loops(classes, 0, 0, 0) if classes > 1 else None
    starts = np.flatnonzero(model.start)
    cannot, may_not = never_finishing(model.transitions, len(model.observations))
    stuck, at_risk = int(cannot[starts].sum()), int(may_not[starts].sum())
    # A policy that never finishes but keeps coming back to its starts is a continuing task.
    if not at_risk or (classes == 1 and chain.start is not None):
        return None
    return Loops(classes, len(starts), stuck, at_risk - stuck)


def facts_without_limit(problem: Problem, values: Floats, start: Floats | None) -> ProblemFacts:
    """The facts for the states that the start reaches. `values` has one for each observation."""
    model, reached = problem.chain.model, _reached(problem.chain)
    unknown, labels = np.full(len(reached), np.nan), model.observations[reached]
    value = None if start is None else exact_start_value(values, start)
    return ProblemFacts(
        states=labels,
        stationary=unknown,
        period=0,
        theta_star=np.zeros(0),
        covariance=np.zeros((0, 0)),
        lambda_min=np.nan,
        labels=labels,
        values=values[reached],
        value_variance=unknown,
        approximation=None,
        assumptions=[],
        grid=None if model.origin.grid is None else MapLayout(model.origin.grid, reached),
        model=None,
        start=None if value is None else StartValue(value, value, None, None),
    )


def _reached(chain: FiniteChain) -> Ints:
    table, start = chain.model.transitions, chain.model.start
    if start is None:
        return chain.kept
    going = table[~table.terminated & (table.probability > 0)]
    return graph.reachable(graph.with_restart_node(going, len(start), None), np.flatnonzero(start))
