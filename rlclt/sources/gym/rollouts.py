"""Running a policy in a real environment, for a bounded number of steps."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlclt.base import limits, progress
from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Floats, Ints
from rlclt.chains.transitions import NO_ACTION
from rlclt.hooks.plugin import Plugin
from rlclt.sources.gym.spaces import Grid, flattener
from rlclt.sources.policies import agents, policy_tables

Env = gymnasium.Env[Any, Any]
Actor = Callable[[Any, float], Any]
"""From an observation and a uniform random number to an action."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """Steps in order. Observations are (steps, axes); actions count from the space's start."""

    observation: Floats
    action: Ints
    reward: Floats
    next_observation: Floats
    terminated: Bools
    truncated: Bools

    @property
    def resets(self) -> Bools:
        return np.append(True, (self.terminated | self.truncated)[:-1])


def discrete_actions(env: Env) -> Ints | None:
    space = env.action_space
    return (
        int(space.start) + np.arange(int(space.n)) if isinstance(space, spaces.Discrete) else None
    )


def roll_out(env: Env, actor: Actor, steps: int, seed: int, stream: int = 0) -> Rollout:
    axes, flatten = flattener(env.observation_space)
    limits.require_within(steps, limits.MAX_SAMPLES, "samples", "Use fewer.")
    limits.require_memory(2 * steps * len(axes), "The observations", "Use fewer samples.")
    rng, actions = np.random.default_rng([seed, stream]), discrete_actions(env)
    here, there = np.empty((2, steps, len(axes)))
    taken, rewards, ends = np.full(steps, NO_ACTION), np.empty(steps), np.empty((2, steps), bool)
    culprit = Plugin("environment", type(env.unwrapped).__name__, env)
    with culprit.blamed(), progress.task("Sampling the environment", steps) as advance:
        env.action_space.seed(int(rng.integers(2**31)))
        observation, _ = env.reset(seed=int(rng.integers(2**31)))
        for step, chance in enumerate(rng.random(steps)):
            here[step] = flatten(observation)  # before the step, which may change it in place
            action = actor(observation, chance)
            observation, reward, terminated, truncated, _ = env.step(action)
            there[step], rewards[step] = flatten(observation), np.asarray(reward).item()
            ends[0, step], ends[1, step] = terminated, truncated
            if actions is not None:
                taken[step] = action - actions[0]
            if terminated or truncated:
                observation, _ = env.reset()
            if step % 1024 == 1023:
                advance(1024)
    if not np.isfinite(rewards).all():
        raise RlcltError(
            f"Step {np.argmin(np.isfinite(rewards))} paid a reward that is not finite. Mend the "
            "environment."
        )
    return Rollout(here, taken, rewards, there, ends[0], ends[1])


def uniform_actor(env: Env) -> Actor:
    actions = discrete_actions(env)
    if actions is None:
        return lambda observation, chance: env.action_space.sample()
    first, count = int(actions[0]), len(actions)
    return lambda observation, chance: first + int(chance * count)


def agent_actor(env: Env, agent: Any) -> Actor:
    ask, actions, space = agents.asker(agent), discrete_actions(env), env.action_space

    def act(observation: Any, chance: float) -> Any:
        answer = ask(observation)
        if actions is None:
            if space.shape is None or answer.size != np.prod(space.shape) or np.isnan(answer).any():
                raise RlcltError(f"The policy gave {answer}, which is not an action in {space}.")
            return answer.astype(space.dtype).reshape(space.shape)
        row = agents.as_row(answer, actions, observation)
        if answer.size > 1:
            row = policy_tables.interpreted(row[None], np.array([str(observation)])).probabilities[
                0
            ]
        return int(actions[np.searchsorted(row.cumsum()[:-1], chance, "right")])

    return act


def table_actor(env: Env, grid: Grid, probabilities: Floats) -> Actor:
    """Acts by the row of the observation's cell."""
    flatten, actions = flattener(env.observation_space)[1], discrete_actions(env)
    assert actions is not None
    cumulative, first = probabilities.cumsum(axis=1).tolist(), int(actions[0])
    edges = [None if cuts is None else cuts.tolist() for cuts in grid.edges]
    layout = list(zip(grid.axes, edges, grid.sizes, strict=True))

    def act(observation: Any, chance: float) -> int:
        index = 0
        for value, (axis, cuts, size) in zip(flatten(observation), layout, strict=True):
            index = index * size + (
                int(value) - axis.low if cuts is None else bisect.bisect_left(cuts, value)
            )
        row = cumulative[index]
        if row[-1] == 0:
            raise policy_tables.silent_at(observation)
        return first + bisect.bisect_right(row, chance * row[-1])

    return act
