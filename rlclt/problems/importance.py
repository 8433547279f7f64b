"""Importance weights, for evaluating one policy from the transitions of another."""

from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats
from rlclt.sources.chain import Chain


def importance_ratios(chain: Chain, target: Any, gamma: float) -> tuple[Floats, Floats, str]:
    """target(a | s) / behaviour(a | s) for each transition, and the target's table and name."""
    from rlclt.sources.policies.policy_tables import Context, policy_table, silent_at

    model, table = chain.model, chain.transitions
    if model.policy is None or model.dynamics is None:
        raise RlcltError(
            "A target policy needs a chain with actions. Build it from an environment."
        )
    wanted = policy_table(target, Context.of(model, gamma))
    behaviour, evaluated = model.policy[chain.kept], wanted.probabilities[chain.kept]
    for state in np.flatnonzero(~evaluated.any(axis=1)):
        raise silent_at(chain.states[state])
    untried = np.argwhere((evaluated > 0) & (behaviour == 0))
    if len(untried):
        state, action = untried[0]
        raise RlcltError(
            f"In state {chain.states[state]} the target takes action {action}, which the "
            "behaviour policy never does. Use a behaviour policy that explores."
        )
    pair = (table.state, table.action)
    return evaluated[pair] / behaviour[pair], wanted.probabilities, wanted.name
