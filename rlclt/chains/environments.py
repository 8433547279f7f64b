"""Exact models from a Gymnasium environment's `P`."""

import dataclasses
import importlib.metadata
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from rlclt.base.errors import RlcltError
from rlclt.chains.model import Model, Origin
from rlclt.chains.policies import policy_table
from rlclt.chains.transitions import Transitions
from rlclt.hooks import defaults

Env = gymnasium.Env[Any, Any]

_HARMLESS_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)


def register_benchmarks() -> None:
    """Import the installed packages that register environments for rlclt."""
    for point in importlib.metadata.entry_points(group="rlclt.envs"):
        point.load()


def make_env(name: str, arguments: Mapping[str, Any]) -> Env:
    register_benchmarks()
    try:
        return gymnasium.make(name, **arguments)
    except Exception as error:
        raise RlcltError(f"Cannot make the environment {name!r}: {error}") from error


def model_of(env: Env | str, policy: Any, gamma: float | None) -> Model:
    env = make_env(env, {}) if isinstance(env, str) else env
    inner: Any = env.unwrapped
    name = env.spec.id if env.spec else type(inner).__name__
    if reason := _distrust(env):
        raise RlcltError(f"{name} has no exact model: {reason}.")
    own = dict(getattr(inner, "rlclt_defaults", {}))
    rows = [
        (state, action, *outcome)
        for state, actions in inner.P.items()
        for action, outcomes in actions.items()
        for outcome in outcomes
    ]
    state, action, probability, next_state, reward, terminated = zip(*rows, strict=True)
    dynamics = Transitions.of(state, next_state, reward, probability, terminated, action)
    shape = (int(inner.observation_space.n), int(inner.action_space.n))
    table = policy_table(
        own.get("policy", "uniform") if policy is None else policy,
        shape,
        dynamics,
        own.get("gamma", defaults.GAMMA) if gamma is None else gamma,
    )
    chosen = table.probabilities[dynamics.state, dynamics.action]
    notices = table.notices
    if env.spec and env.spec.max_episode_steps:
        notices += (f"The time limit of {env.spec.max_episode_steps} steps is not in the chain.",)
    grid = (inner.nrow, inner.ncol) if hasattr(inner, "nrow") else getattr(inner, "shape", None)
    return Model(
        dataclasses.replace(dynamics, probability=dynamics.probability * chosen),
        np.arange(shape[0]),
        Origin(name, {"policy": table.name}, notices, own, grid),
        start=inner.initial_state_distrib,
        coordinates=None if grid is None else np.indices(grid, dtype=float).reshape(2, -1).T,
        policy=table.probabilities,
        dynamics=dynamics,
    )


def _distrust(env: Env) -> str | None:
    """Why `P` may not describe what `env.step` does."""
    while isinstance(env, gymnasium.Wrapper):
        if type(env) not in _HARMLESS_WRAPPERS:
            return f"the wrapper {type(env).__name__} may change what P says"
        env = env.env
    if getattr(env, "fickle_passenger", False):
        return "P leaves out the fickle passenger"
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        return "it has no P and initial_state_distrib"
    return None
