"""Problems for Q-learning: a slow one, a misleading one, and one with no Gaussian limit."""

import numpy as np
from scipy import special

from rlclt_envs.tabular import Outcome, TabularEnv, require_between

_EDGES = ((0, 4), (1, 3), (1, 5), (2, 3), (3, 4), (4, 5))


class SixStates(TabularEnv):
    """The graph of Devraj and Meyn (2017), whose nodes 1 to 6 are the states 0 to 5 here.

    An action names a neighbour or the node itself. It leads there with chance 0.8, and otherwise
    to any of them. The default policy picks evenly among those 18 pairs. An action that names
    another node is not part of the problem, and counts as naming the node itself.
    """

    def __init__(self) -> None:
        linked = np.eye(6, dtype=bool)
        for edge in _EDGES:
            linked[edge] = linked[edge[::-1]] = True

        def outcomes(state: int, action: int) -> list[Outcome]:
            named, near = action if linked[state, action] else state, np.flatnonzero(linked[state])
            cost = 0.0 if named == state else 100.0 if (state, named) == (3, 4) else 5.0
            reward = 100.0 if named == 5 else 0.0 - cost
            return [(0.8 * (s == named) + 0.2 / len(near), s, reward, False) for s in near.tolist()]

        policy = linked / linked.sum(axis=1, keepdims=True)
        super().__init__((6, 6), outcomes, 0, gamma=0.8, policy=policy)


class MaximisationBias(TabularEnv):
    """Sutton and Barto's Example 6.7, in which noise makes the worse action look better.

    In state 0, action 0 ends the episode with nothing, and action 1 leads to state 1. There each
    of `n_actions` ends it with a reward of mean `mean` and variance 1: a sum of 16 coins, in place
    of the book's normal. In state 0 the default policy takes only those two actions, and the
    others act as action 0.
    """

    def __init__(self, n_actions: int = 10, mean: float = -0.1) -> None:
        require_between("n_actions", n_actions, 2, 1_000)
        require_between("mean", mean, -100, 100, whole=False)
        count = int(n_actions)
        payments: list[Outcome] = [
            (float(special.comb(16, heads)) / 2**16, 0, mean + (heads - 8) / 2, True)
            for heads in range(17)
        ]

        def outcomes(state: int, action: int) -> list[Outcome]:
            return payments if state else [(1.0, int(action == 1), 0.0, action != 1)]

        policy = np.array([np.pad([0.5, 0.5], (0, count - 2)), np.full(count, 1 / count)])
        super().__init__((2, count), outcomes, 0, gamma=1.0, policy=policy)


class TwinActions(TabularEnv):
    """Three states in which both actions do the same, except that action 1 pays `gap` less.

    Either stays with chance ½, and otherwise moves to either other state. Arriving in state s
    pays s − 1. With no gap, every state has a noisy tie.
    """

    def __init__(self, gap: float = 0.0) -> None:
        require_between("gap", gap, 0, 100, whole=False)

        def outcomes(state: int, action: int) -> list[Outcome]:
            return [(0.25 * (1 + (s == state)), s, s - 1.0 - gap * action, False) for s in range(3)]

        super().__init__((3, 2), outcomes, 0, gamma=0.8)
