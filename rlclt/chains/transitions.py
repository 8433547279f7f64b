"""The table of transitions: the paper's X is one of its rows, not a state."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base.types import Array, Bools, Floats, Ints

NO_STATE = -1
NO_ACTION = -1


@dataclass(frozen=True, eq=False)
class Transitions:
    """Columns of equal shape. States are indices, and `probability` is given the state.

    In a `Chain`, a terminated row's next state is `NO_STATE`: the walk goes on from the start.
    """

    state: Ints
    action: Ints
    reward: Floats
    next_state: Ints
    terminated: Bools
    probability: Floats

    @classmethod
    def of(
        cls,
        state: Any,
        next_state: Any,
        reward: Any,
        probability: Any = 1.0,
        terminated: Any = False,
        action: Any = NO_ACTION,
    ) -> "Transitions":
        """A table from columns, any of which but `state` may be a single value."""

        def column(values: Any, dtype: type) -> Array:
            return np.broadcast_to(np.asarray(values, dtype=dtype), np.shape(state))

        return cls(
            column(state, np.int64),
            column(action, np.int64),
            column(reward, np.float64),
            column(next_state, np.int64),
            column(terminated, np.bool_),
            column(probability, np.float64),
        )

    def columns(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: Any) -> "Transitions":
        return Transitions(**{name: column[rows] for name, column in self.columns().items()})
