"""Whether the row after each end is a real first step, or only resets the environment.

Such a dummy step has no reward and no flag, but nor do many real first steps. So the two readings
are weighed by how probable each makes the states. A reset forgets the state before it, and leads to
a state like those that open the log. Evidence is the logarithm of the odds for dummy steps.
"""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.evidence import dependence, surprise, typical_distance
from rlclt.logs.reading.rows import Rows, lengths_of

_FEWEST_ENDS = 3
_SAMPLED_ENDS = 2_000
_SAMPLED_ROWS = 200_000
_BY_CHANCE = 1e-3
_OPENS_MIDWAY = 0.05
# A hidden clock can make first steps unlike all others too, so that counts for only so much.
_MOST_FOR_ODD_MOVES = 4.0
_FOR_ONE_MORE_ROW = 3.0
_CONVINCING, _DOUBTFUL = 2.5, 1.5


def are_dummy_steps(rows: Rows, ends: Ints) -> bool:
    """Whether the rows that follow `ends` only reset. A log that leaves it in doubt is refused."""
    after, quiet = ends + 1, (rows.reward == 0) & ~rows.flagged
    if not quiet[after].all():
        return False
    if rows.next_state is not None and (rows.next_state[ends] != rows.state[after]).any():
        return False
    stream_ends = rows.stream_ends
    openers = np.flatnonzero(np.roll(stream_ends, 1))
    after = after[~stream_ends[after]][:_SAMPLED_ENDS]
    if len(after) < (_FEWEST_ENDS if rows.next_state is None else 2):
        return False
    usual = max(quiet[after + 1].mean(), (quiet.sum() - len(ends)) / (len(rows) - len(ends)))
    oddly_quiet = bool(usual ** len(after) < _BY_CHANCE and not quiet[openers].all())
    longer = _later_episodes_are_longer(rows, openers)
    if len(rows.labels) < 2:
        return oddly_quiet or longer
    if not rows.discrete:
        last, here, there = (rows.labels[rows.state[after + k]] for k in (-1, 0, 1))
        into, out_of = (typical_distance(here, other, rows.labels) for other in (last, there))
        return out_of > 2 * into or ((oddly_quiet or longer) and out_of > into / 2)
    evidence = _evidence(rows, after, openers, quiet) + _FOR_ONE_MORE_ROW * longer
    # Next states that always join up already show a reset of one kind or the other.
    doubtful = _DOUBTFUL if rows.next_state is None else _DOUBTFUL / 3
    if doubtful < evidence <= _CONVINCING:
        raise RlcltError(
            f"{rows.where(after[0])}: like every row after an episode's end, this has no reward, "
            "and may only reset the environment, as in a Gymnasium vector environment. Add an "
            "autoreset column that is true on such rows, and false on real steps."
        )
    return evidence > _CONVINCING


def _later_episodes_are_longer(rows: Rows, openers: Ints) -> bool:
    """Whether a time limit comes one row later than it did in the episodes that open the log."""
    lasts, lengths = lengths_of(rows.flagged | rows.stream_ends)
    limited, opening = rows.truncated[lasts], np.isin(lasts - lengths + 1, openers)
    first, later = set(lengths[limited & opening] + 1), set(lengths[limited & ~opening])
    return len(first) == 1 and first == later


def _evidence(rows: Rows, after: Ints, openers: Ints, quiet: Bools) -> float:
    state, size = rows.state, len(rows.labels)
    last, here, there = (state[after + k] for k in (-1, 0, 1))

    def kinds(places: Ints) -> Ints:
        """Each row's state, together with whether it is quiet."""
        return np.asarray(2 * state[places] + quiet[places])

    sample = kinds(np.arange(min(len(rows), _SAMPLED_ROWS)))

    def opening(starts: Ints) -> float:
        """The log's first rows are starts too, unless it begins midway."""
        as_starts, midway = (
            surprise(like, 2 * size) - surprise(np.append(like, kinds(openers)), 2 * size)
            for like in (kinds(starts), sample)
        )
        return float(np.logaddexp(as_starts, midway + np.log(_OPENS_MIDWAY)))

    forgetting = dependence(here, last, size) - dependence(there, here, size)
    odd_moves = min(_odd_moves(rows, after, quiet), _MOST_FOR_ODD_MOVES)
    if (here == here[0]).all() and (state[openers] == here[0]).all():
        odd_moves = min(odd_moves, 0.0)  # the one start, which no final observation always is
    return forgetting + opening(after + 1) - opening(after) + odd_moves


def _odd_moves(rows: Rows, after: Ints, quiet: Bools) -> float:
    """The evidence that the rows `after` go elsewhere than other rows from the same states."""
    state, size = rows.state, len(rows.labels)
    others = ~np.roll(rows.flagged, 1) & ~rows.stream_ends
    usual = np.flatnonzero(others[:_SAMPLED_ROWS])
    usual = usual[np.isin(state[usual], state[after])]
    after = after[np.isin(state[after], state[usual])]
    if not len(after):
        return 0.0

    def of_moves(places: Ints) -> float:
        outcomes = np.where(quiet[places], state[places + 1], size)
        return surprise(outcomes, size + 1, state[places])

    apart = of_moves(usual) + min(of_moves(after), surprise(state[after + 1], size + 1))
    return of_moves(np.append(usual, after)) - apart
