"""The continuous problem on which Shi, Zhang, Lu and Song test SAVE, their off-policy interval."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from rlclt import Floats


class Save(gymnasium.Env[Floats, int]):
    """With u = 2a − 1: s′ = 0.75·(u·s₁, −u·s₂) + N(0, I/4), and r = 2s′₁ + s′₂ − u/4.

    It starts from N(0, I) and never terminates. At γ = 0.5, `target` is worth 0.288.
    """

    rlclt_defaults: ClassVar[dict[str, Any]] = {"gamma": 0.5}

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Discrete(2)  # type: ignore[assignment]
        self._state = np.zeros(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.np_random.standard_normal(2)
        return self._state, {}

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self._state, reward = advance(self._state, np.asarray(action), self.np_random)
        return self._state, float(reward), False, False, {}


def advance(state: Floats, action: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The next states and the rewards, for (…, 2) states and (…) actions."""
    push = 2.0 * action - 1
    following = 0.75 * push[..., None] * state * [1, -1] + rng.standard_normal(state.shape) / 2
    return following, following @ [2.0, 1.0] - push / 4


def target(observation: Floats) -> int:
    """The policy to evaluate: action 1 where both coordinates are positive."""
    return int(observation[0] > 0 and observation[1] > 0)
