"""Policies as (observations, actions) probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base.checks import ROUNDING, as_floats
from rlclt.base.errors import RlcltError, unknown_name
from rlclt.base.types import Floats
from rlclt.chains.planning import greedy_actions, optimal_q
from rlclt.chains.transitions import Transitions
from rlclt.hooks.specs import Spec


@dataclass(frozen=True, eq=False)
class PolicyTable:
    probabilities: Floats
    name: str
    notices: tuple[str, ...] = ()


def policy_table(
    policy: Any, shape: tuple[int, int], dynamics: Transitions, gamma: float
) -> PolicyTable:
    """A spec, an array of probabilities or an array of actions, as a table of `shape`."""
    if isinstance(policy, str):
        return _from_spec(Spec.parse(policy), shape, dynamics, gamma)
    table = as_floats(policy, "The policy")
    if table.shape == shape[:1] and np.isin(table, np.arange(shape[1])).all():
        return PolicyTable(np.eye(shape[1])[table.astype(int)], "actions")
    if table.shape != shape or table.min() < 0 or np.abs(table.sum(axis=1) - 1).max() > ROUNDING:
        raise RlcltError(f"The policy must be {shape} probabilities, or {shape[0]} actions.")
    return PolicyTable(table / table.sum(axis=1, keepdims=True), "probabilities")


def _from_spec(
    spec: Spec, shape: tuple[int, int], dynamics: Transitions, discount: float
) -> PolicyTable:
    def uniform() -> PolicyTable:
        return PolicyTable(np.full(shape, 1 / shape[1]), "uniform")

    def epsilon_greedy(epsilon: float = 0.1, gamma: float = discount) -> PolicyTable:
        if not (0 <= epsilon <= 1 and 0 <= gamma <= 1):
            raise RlcltError(f"In {spec}, epsilon and gamma must lie between 0 and 1.")
        greedy = np.eye(shape[1])[greedy_actions(optimal_q(dynamics, shape, gamma))]
        notice = f"The best actions are those for γ = {gamma:g}; ties go to the lowest action."
        return PolicyTable((1 - epsilon) * greedy + epsilon / shape[1], str(spec), (notice,))

    def optimal(gamma: float = discount) -> PolicyTable:
        return epsilon_greedy(0.0, gamma)

    known: dict[str, Any] = {
        "uniform": uniform,
        "optimal": optimal,
        "epsilon-greedy": epsilon_greedy,
    }
    if spec.name not in known:
        raise unknown_name("policy", spec.name, known)
    table: PolicyTable = spec.build(known[spec.name])
    return table
