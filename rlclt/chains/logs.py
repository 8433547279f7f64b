"""A log: transitions in order, with each episode in one piece."""

import functools
from dataclasses import dataclass

import numpy as np

from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.chains.chain import Chain
from rlclt.chains.transitions import Transitions


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """States index `labels`. A terminated row's next state means nothing."""

    state: Ints
    next_state: Ints
    reward: Floats
    terminated: Bools
    begins: Bools
    """Whether each row is the first of an episode."""
    labels: Array
    """One for each state; for continuous observations, the (states, axes) points themselves."""
    action: Ints | None = None
    source: str = "the log"
    notices: tuple[str, ...] = ()
    unfinished: Ints | None = None
    """The episodes that the log cuts short, with neither a termination nor a truncation."""

    @classmethod
    def of_walk(cls, chain: Chain, rows: Ints) -> "Log":
        """From rows of the chain's table."""
        steps = chain.transitions[rows]
        begins = np.append(True, steps.terminated[:-1])
        return cls(steps.state, steps.next_state, steps.reward, steps.terminated, begins, chain.states)

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"Log({self.source}: {len(self):,} transitions, {len(self.firsts):,} episodes)"

    @property
    def continuous(self) -> bool:
        return self.labels.ndim == 2

    @functools.cached_property
    def firsts(self) -> Ints:
        return np.flatnonzero(self.begins)

    @property
    def lasts(self) -> Ints:
        return np.append(self.firsts[1:], len(self)) - 1

    def coordinates(self) -> Floats:
        """The states as points: their own numbers where they are numbers, or else their index."""
        try:
            points = self.labels if self.continuous else self.labels.tolist()
            return np.array(points, dtype=np.float64).reshape(len(self.labels), -1)
        except (ValueError, TypeError):
            return np.arange(len(self.labels), dtype=np.float64)[:, None]

    def transitions(self, rows: slice | Ints) -> Transitions:
        ended = self.terminated[rows]
        onward = np.where(ended, self.state[rows], self.next_state[rows])
        return Transitions.of(self.state[rows], onward, self.reward[rows], terminated=ended)
