"""A model's intervals for single states, and for weighted sums of them."""

import numpy as np

from rlclt.base.types import Bools, Floats, Ints
from rlclt.logs.estimates import Estimate, Intervals, Reason
from rlclt.logs.off_policy.evaluation import FEWEST_ROWS, Evaluation, Lack
from rlclt.logs.off_policy.models import FEWEST_VISITS, Model, Query
from rlclt.logs.off_policy.timeline import ENDLESS


def state_intervals(evaluation: Evaluation, model: Model, states: Ints) -> Intervals:
    """The value of each state, at the start of an episode."""
    log, tabular = evaluation.log, evaluation.tabular
    value, visits = model.values(states), np.bincount(log.state, minlength=len(log.labels))[states]
    busiest = np.argsort(-visits, kind="stable")[: model.most_states]
    reach = np.full((len(states), 2), np.nan)
    reach[busiest] = model.reaches(states[busiest])
    size = np.abs(log.reward).max()
    conditions: dict[str, Bools | bool] = {
        Reason.NEVER_LEFT: tabular & (visits == 0),
        Reason.FEW_VISITS: tabular & (visits < FEWEST_VISITS),
        Reason.SHORT_LOG: len(log) < FEWEST_ROWS,
        Lack.MANY_STATES: np.isnan(reach[:, 0]),
        Reason.NO_REWARD: size == 0,
        Lack.UNBOUNDED: np.abs(value) + reach.max(axis=1) > ENDLESS * size,
        Reason.NO_VARIATION: reach.sum(axis=1) == 0,
    }
    holds = [np.broadcast_to(condition, len(states)) for condition in conditions.values()]
    reasons = np.select(holds, list(map(str, conditions)), default="")
    worst, best = evaluation.timeline.value_range()
    room = np.column_stack([value - worst, best - value])
    reach = np.where(room.min(axis=1, keepdims=True) >= 0, np.minimum(reach, room), reach)
    unknown = conditions[Reason.NEVER_LEFT] | (np.abs(value) > ENDLESS * size)
    return Intervals.reaching(np.where(unknown, np.nan, value), reach[:, 0], reach[:, 1], reasons)


def weighted_sum(evaluation: Evaluation, states: Ints, weights: Floats) -> Estimate:
    """Σ weights·V(states). A model's allowances are for weights of one sign, so it is two sums."""
    steps = np.zeros(len(states), dtype=np.int64)
    gains, losses = (
        evaluation.linearised(evaluation.model.answer(Query(states, part.clip(0), steps)))
        for part in (weights, -weights)
    )
    return evaluation.interval(gains - losses, is_a_value=False)
