"""A log: transitions in order, with each episode in one piece."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.chains.transitions import Transitions
from rlclt.sources.chain import Chain
from rlclt.tables.cells import NO_LABEL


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
        return cls(
            steps.state, steps.next_state, steps.reward, steps.terminated, begins, chain.states
        )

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
        return np.asarray(np.append(self.firsts[1:], len(self)) - 1)

    def without_terminals(self) -> "Log":
        """Less the labels that only terminations lead to, which are not states."""
        kept = np.zeros(len(self.labels) + 1, dtype=bool)  # NO_LABEL indexes the spare entry
        kept[self.state] = kept[self.next_state[~self.terminated]] = True
        kept[-1] = False
        index = np.where(kept, np.cumsum(kept) - 1, NO_LABEL).astype(self.state.dtype)
        state, next_state = index[self.state], index[self.next_state]
        return dataclasses.replace(
            self, state=state, next_state=next_state, labels=self.labels[kept[:-1]]
        )

    def transitions(self, rows: slice | Ints) -> Transitions:
        ended = self.terminated[rows]
        onward = np.where(ended, self.state[rows], self.next_state[rows])
        return Transitions.of(self.state[rows], onward, self.reward[rows], terminated=ended)


def coordinates_of(labels: Array) -> Floats:
    """States as points: their own numbers where they are numbers, or else their rank."""
    try:
        points = labels if labels.ndim == 2 else labels.tolist()
        return np.asarray(points, dtype=np.float64).reshape(len(labels), -1)
    except (ValueError, TypeError):
        ranks = np.unique([str(label) for label in labels], return_inverse=True)[1]
        return ranks[:, None].astype(np.float64)
