"""A Gymnasium wrapper that feeds `OnlineTD` with whatever passes through it."""

import copy
from typing import Any, SupportsFloat

import gymnasium

from rlclt.base.errors import RlcltError
from rlclt.logs.streaming import OnlineTD


class TrackValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    """`env.td.interval()` gives the values of the policy that has been acting in `env`.

    >>> env = TrackValues(gymnasium.make("FrozenLake-v1"), gamma=0.9)
    >>> _ = env.reset(seed=0), env.step(0)
    >>> env.td.count
    1
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], gamma: float, features: Any = None, **options: Any
    ) -> None:
        super().__init__(env)
        if features is None:
            space = env.observation_space
            if not (isinstance(space, gymnasium.spaces.Discrete) and space.start >= 0):
                raise RlcltError("These observations need features. Give a function of one.")
            features = int(space.start + space.n)
        self.td = OnlineTD(features, gamma, **options)
        self._observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # After an episode's end, a step is an automatic reset and not a transition.
        if self._observation is not None:
            self.td.update(self._observation, float(reward), observation, terminated)
        self._observation = None if terminated or truncated else copy.deepcopy(observation)
        return observation, reward, terminated, truncated, info
