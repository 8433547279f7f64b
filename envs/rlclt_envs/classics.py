"""Problems with published answers."""

import numpy as np

from rlclt_envs.tabular import Outcome, TabularEnv, require_between


class RandomWalk(TabularEnv):
    """Sutton's walk between two ends: rewards 0 and +1 with 5 states, otherwise −1 and +1."""

    def __init__(self, n_states: int = 5) -> None:
        require_between("n_states", n_states, 1, 1_000_000)
        right = int(n_states) + 1
        pays = {0: 0.0 if n_states == 5 else -1.0, right: 1.0}

        def outcomes(state: int, action: int) -> list[Outcome]:
            if state in pays:
                return [(1.0, state, 0.0, True)]
            following = state + 2 * action - 1
            return [(1.0, following, pays.get(following, 0.0), following in pays)]

        super().__init__((right + 1, 2), outcomes, right // 2, gamma=1.0, theta0=(pays[0] + 1) / 2)


class Boyan(TabularEnv):
    """Boyan's chain from state 12 down to 0, with four features that fit its values exactly."""

    def __init__(self) -> None:
        def outcomes(state: int, action: int) -> list[Outcome]:
            if state < 2:
                return [(1.0, 0, -2.0 * state, True)]
            return [(0.5, state - hop, -3.0, state == hop) for hop in (1, 2)]

        features = np.maximum(0, 1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4)
        super().__init__((13, 1), outcomes, 12, gamma=1.0, features=features)


class Baird(TabularEnv):
    """Baird's star, on which off-policy TD(0) diverges. Action 0 is dashed and 1 is solid."""

    def __init__(self) -> None:
        def outcomes(state: int, action: int) -> list[Outcome]:
            return [(1.0, 6, 0.0, False)] if action else [(1 / 6, s, 0.0, False) for s in range(6)]

        features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
        super().__init__(
            (7, 2),
            outcomes,
            None,
            gamma=0.99,
            features=features,
            theta0=[1, 1, 1, 1, 1, 1, 10, 1],
            policy=np.tile([6 / 7, 1 / 7], (7, 1)),
            target=np.ones(7, dtype=int),
        )


class Kolter(TabularEnv):
    """Kolter's two states, on which off-policy TD's fixed point can be arbitrarily bad.

    The action is the next state. The target picks each with chance ½, and the behaviour picks
    state 0 with chance `p`. Ā is singular at p = 0.711397, and unstable above it.
    """

    def __init__(self, p: float = 0.7) -> None:
        require_between("p", p, 1e-9, 1 - 1e-9, whole=False)
        gamma, values = 0.99, np.array([1.0, 1.05])
        rewards = (values - gamma * values.mean()).tolist()
        super().__init__(
            (2, 2),
            lambda state, action: [(1.0, action, rewards[state], False)],
            None,
            gamma=gamma,
            features=np.array([[1.0], [1.051]]),
            policy=np.tile([p, 1 - p], (2, 1)),
            target=np.full((2, 2), 0.5),
        )
