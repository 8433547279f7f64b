"""Problems of any size or mixing time."""

import numpy as np

from rlclt_envs.tabular import Outcome, TabularEnv, require_between

_MOST_TABULAR = 1_024


class Garnet(TabularEnv):
    """A random MDP: each action reaches `branching` states, and pays a reward between 0 and 1."""

    def __init__(
        self,
        n_states: int = 10,
        n_actions: int = 2,
        branching: int = 3,
        n_features: int | None = None,
        seed: int = 0,
    ) -> None:
        require_between("n_states", n_states, 1, 1_000_000)
        require_between("n_actions", n_actions, 1, 10_000_000 // n_states)
        most = min(n_states, 10_000_000 // (n_states * n_actions))
        require_between("branching", branching, 1, most)
        size, rng = int(n_states), np.random.default_rng(seed)

        def outcomes(state: int, action: int) -> list[Outcome]:
            targets = rng.choice(size, int(branching), replace=False).tolist()
            shares, reward = rng.dirichlet(np.ones(len(targets))).tolist(), rng.random()
            return [(p, target, reward, False) for p, target in zip(shares, targets, strict=True)]

        if n_features is None and size > _MOST_TABULAR:
            n_features = 32
        features = "tabular" if n_features is None else f"random:count={n_features},seed={seed}"
        super().__init__((size, int(n_actions)), outcomes, None, gamma=0.8, features=features)


class GridWorld(TabularEnv):
    """From the top left to the bottom right, at −1 a move. A slip goes to one side instead."""

    def __init__(self, rows: int = 5, columns: int | None = None, slip: float = 0.0) -> None:
        columns = rows if columns is None else columns
        require_between("rows", rows, 1, 1_000_000)
        require_between("columns", columns, 2, 1_000_000 // rows)
        require_between("slip", slip, 0, 1, whole=False)
        self.nrow, self.ncol = int(rows), int(columns)
        goal = self.nrow * self.ncol - 1

        def moved(state: int, action: int) -> int:
            row, column = divmod(state, self.ncol)
            down, right = ((0, -1), (1, 0), (0, 1), (-1, 0))[action % 4]
            inside = 0 <= row + down < self.nrow and 0 <= column + right < self.ncol
            return state + down * self.ncol + right if inside else state

        def outcomes(state: int, action: int) -> list[Outcome]:
            if state == goal:
                return [(1.0, goal, 0.0, True)]
            turns = ((1.0 - slip, 0), (slip / 2, -1), (slip / 2, 1))
            moves = [(p, moved(state, action + turn)) for p, turn in turns if p > 0]
            return [(p, following, -1.0, following == goal) for p, following in moves]

        features = "tabular" if goal <= _MOST_TABULAR else "fourier:order=5"
        super().__init__((goal + 1, 4), outcomes, 0, gamma=0.9, features=features)


class TwoState(TabularEnv):
    """State 0 pays 1 and is left with chance `leave`; state 1 pays 0 and is left with `back`."""

    def __init__(self, leave: float = 0.1, back: float | None = None) -> None:
        switch = (leave, leave if back is None else back)
        for name, value in zip(("leave", "back"), switch, strict=True):
            require_between(name, value, 1e-15, 1, whole=False)

        def outcomes(state: int, action: int) -> list[Outcome]:
            p, reward = switch[state], 1.0 - state
            return [(1.0 - p, state, reward, False), (float(p), 1 - state, reward, False)]

        super().__init__((2, 1), outcomes, None, gamma=0.9)
