"""A time limit as part of the chain: each state is an observation and the step's number."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from rlclt.base import limits
from rlclt.base.types import Floats, Ints
from rlclt.chains.transitions import NO_STATE, Transitions
from rlclt.chains.validation import KeptPart

MAX_TIME_LIMIT = 20_000
_REMEDY = "Use a shorter time limit, or leave it out of the chain."


@dataclass(frozen=True, eq=False)
class Unrolled:
    """The walk between (observation, step) pairs, ordered by step, and what a learner sees."""

    observed_state: Ints
    """Each pair's observation, as an index among those that are kept."""
    transitions: Transitions
    observed_transitions: Transitions
    """The same rows between observations, where a truncation is no termination."""
    start: Floats | None
    notices: tuple[str, ...] = ()


def unrolled(part: KeptPart, time_limit: int | None) -> Unrolled:
    """Only the pairs that an episode can reach become states. With no limit nothing changes."""
    table, size = part.transitions, len(part.kept)
    if time_limit is None or part.start is None:
        return Unrolled(np.arange(size), table, table, part.start)
    layers, rows = _layers(table, np.flatnonzero(part.start), size, time_limit)
    pairs = np.concatenate([step * size + states for step, states in enumerate(layers)])
    seen = table[np.concatenate(rows)]
    step = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    ended = seen.terminated | (step == time_limit - 1)
    following = np.searchsorted(pairs, (step + 1) * size + seen.next_state)
    walk = dataclasses.replace(
        seen,
        state=np.searchsorted(pairs, step * size + seen.state),
        next_state=np.where(ended, NO_STATE, following),
        terminated=ended,
    )
    start = np.zeros(len(pairs))
    start[: len(layers[0])] = part.start[layers[0]]
    notices: tuple[str, ...] = ()
    if never_left := size - len(np.unique(seen.state)):
        notices = (
            f"{never_left:,} of the states can be reached only by an episode's last step. TD "
            "bootstraps from them but never updates them, so its limit depends on θ_0.",
        )
    return Unrolled(pairs % size, walk, seen, start, notices)


def _layers(
    table: Transitions, starts: Ints, size: int, time_limit: int
) -> tuple[list[Ints], list[Ints]]:
    """For each step of an episode, the states that it can be in, and the rows that leave them."""
    first_row = np.searchsorted(table.state, np.arange(size + 1))
    layers: list[Ints] = []
    rows: list[Ints] = []
    states, n_states, n_rows = starts, 0, 0
    while len(states) and len(layers) < time_limit:
        counts = first_row[states + 1] - first_row[states]
        n_states, n_rows = n_states + len(states), n_rows + int(counts.sum())
        limits.require_within(len(layers) + 1, MAX_TIME_LIMIT, "steps in an episode", _REMEDY)
        limits.require_within(n_states, limits.MAX_STATES, "pairs of state and step", _REMEDY)
        limits.require_within(n_rows, limits.MAX_TRANSITIONS, "transitions by step", _REMEDY)
        leaving = np.repeat(first_row[states + 1] - counts.cumsum(), counts) + np.arange(
            counts.sum()
        )
        layers.append(states)
        rows.append(leaving)
        states = np.unique(table.next_state[leaving][~table.terminated[leaving]])
    return layers, rows
