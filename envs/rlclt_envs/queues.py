"""A task that never ends, for average-reward methods."""

import math

import numpy as np

from rlclt import Ints
from rlclt_envs.tabular import Outcome, TabularEnv, require_between

_PAYMENTS = (1.0, 2.0, 4.0, 8.0)
_SWEEPS = 5_000


class AccessControl(TabularEnv):
    """Customers who pay 1, 2, 4 or 8 queue for servers (Sutton and Barto, Example 10.2).

    The state is 4·(free servers) + the rank of the first customer. Action 1 accepts, if a server
    is free. Then each busy server, that one included, becomes free with chance `freeing`. The
    default policy earns the most a step.
    """

    def __init__(self, servers: int = 10, freeing: float = 0.06) -> None:
        require_between("servers", servers, 1, 100)
        require_between("freeing", freeing, 1e-3, 1 - 1e-3, whole=False)
        count, kinds = int(servers), len(_PAYMENTS)

        def outcomes(state: int, action: int) -> list[Outcome]:
            free, rank = divmod(state, kinds)
            served = bool(action and free)
            busy = count - free + served
            return [
                (
                    math.comb(busy, freed)
                    * freeing**freed
                    * (1 - freeing) ** (busy - freed)
                    / kinds,
                    (count - busy + freed) * kinds + following,
                    _PAYMENTS[rank] * served,
                    False,
                )
                for freed in range(busy + 1)
                for following in range(kinds)
            ]

        super().__init__(((count + 1) * kinds, 2), outcomes, None)
        self.rlclt_defaults["policy"] = self._best_actions()

    def _best_actions(self) -> Ints:
        """By relative value iteration."""
        size = len(self.P)
        chances, rewards = np.zeros((size, 2, size)), np.zeros((size, 2))
        for state, by_action in self.P.items():
            for action, listed in by_action.items():
                for chance, following, reward, _ in listed:
                    chances[state, action, following], rewards[state, action] = chance, reward
        values = np.zeros(size)
        for _ in range(_SWEEPS):
            q = rewards + chances @ values
            before, values = values, q.max(axis=1) - q.max()
            if np.abs(values - before).max() < 1e-11:
                break
        return np.asarray(q.argmax(axis=1), dtype=np.int64)
