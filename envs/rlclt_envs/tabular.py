"""An environment that is nothing but its table `P`, in the form of Gymnasium's toy-text ones."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import rlclt

Outcome = tuple[float, int, float, bool]
"""Probability, next state, reward, terminated."""


class TabularEnv(gymnasium.Env[int, int]):
    """`rlclt_defaults` holds the usual `gamma`, `features`, `theta0`, `policy` and `target`."""

    def __init__(
        self,
        shape: tuple[int, int],
        outcomes: Callable[[int, int], list[Outcome]],
        start: int | None,
        **defaults: Any,
    ) -> None:
        n_states, n_actions = shape
        self.observation_space = gymnasium.spaces.Discrete(n_states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(n_actions)  # type: ignore[assignment]
        self.P = {s: {a: outcomes(s, a) for a in range(n_actions)} for s in range(n_states)}
        self.initial_state_distrib = (
            np.full(n_states, 1 / n_states) if start is None else np.eye(1, n_states, start)[0]
        )
        self.rlclt_defaults = defaults
        self.s = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(len(self.P), p=self.initial_state_distrib))
        return self.s, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        left = self.np_random.random()
        for outcome in self.P[self.s][int(action)]:
            left -= outcome[0]
            if left < 0:
                break
        _, self.s, reward, terminated = outcome
        return self.s, reward, terminated, False, {}


def require_between(name: str, value: Any, least: float, most: float, whole: bool = True) -> None:
    if not isinstance(value, int | float) or not least <= value <= most or (whole and value % 1):
        kind = "a whole number" if whole else "a number"
        raise rlclt.RlcltError(f"{name} must be {kind} from {least:,} to {most:,}, not {value!r}.")
