"""What a vector environment's automatic resets leave in a log.

In Gymnasium's default mode, the step after an end only resets: it leads from the final observation
to the new start, with no reward and no flag. In its same-step mode, and in Stable-Baselines3, the
step that ends an episode returns the new start in place of the final observation.
"""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.rows import Rows
from rlclt.tables.cells import NO_LABEL

_FEWEST_ENDS = 3
_BY_CHANCE = 1e-3


def undo_resets(rows: Rows) -> None:
    ends = np.flatnonzero(rows.flagged & ~rows.stream_ends)
    if _drop_marked_rows(rows) or not len(ends):
        return
    if rows.next_state is None:
        _refuse_late_flags(rows, ends)
    if _are_dummy_steps(rows, ends):
        _drop_dummy_steps(rows, ends + 1)
    elif rows.next_state is not None and _show_new_starts(rows, rows.next_state, ends):
        hidden = rows.flagged & ~rows.terminated
        rows.next_state[hidden] = NO_LABEL
        if hidden.any():
            rows.notices.append(
                f"At an episode's end, {rows.parts.name('next_state')} is always the next "
                "episode's first state, as after an automatic reset. It is not used there; log "
                "the final observation as final_obs to bootstrap from it."
            )


def _drop_marked_rows(rows: Rows) -> bool:
    if cells := rows.parts.one("valid"):
        rows.keep(cells.truths()[rows.place])
    elif cells := rows.parts.one("autoreset"):
        marked = cells.truths()[rows.place]
        if (marked & ~np.roll(rows.flagged | rows.stream_ends, 1)).any():
            raise RlcltError(
                f"In {rows.parts.source}, {cells.name} marks rows that follow no episode's end. "
                f"If it does not mark the steps that only reset, give --column ignore={cells.name}."
            )
        _drop_dummy_steps(rows, np.flatnonzero(marked))
    return cells is not None


def _drop_dummy_steps(rows: Rows, dummies: Ints) -> None:
    if not len(dummies):
        return
    if rows.next_state is None and len(rows.labels):
        rows.next_state = np.full(len(rows), NO_LABEL, dtype=np.int32)
        followers = dummies[~rows.stream_ends[dummies - 1]]
        rows.next_state[followers - 1] = rows.state[followers]
    kept = np.ones(len(rows), dtype=bool)
    kept[dummies] = False
    rows.keep(kept)
    rows.first = rows.step = None  # they may have counted the dummy steps
    rows.notices.append(
        f"Dropped {len(dummies):,} steps that only reset the environment after an episode's end, "
        "as a Gymnasium vector environment's do."
    )


def _are_dummy_steps(rows: Rows, ends: Ints) -> bool:
    """Real first steps may pay nothing too, so the states or the other rewards must bear it out."""
    after, quiet = ends + 1, (rows.reward == 0) & ~rows.flagged
    if not quiet[after].all():
        return False
    if rows.next_state is not None and (rows.next_state[ends] != rows.state[after]).any():
        return False
    stream_ends = rows.stream_ends
    openers, after = np.flatnonzero(np.roll(stream_ends, 1)), after[~stream_ends[after]]
    if not len(after):
        return False
    if len(after) >= _FEWEST_ENDS and not quiet[openers].any() and not quiet[after + 1].any():
        return True
    if rows.discrete:
        return _jump_between_states(rows, after, openers)
    if not len(rows.labels):
        return False
    spread = rows.labels.std(axis=0)
    last, middle, then = (
        rows.labels[rows.state[after + k]] / np.where(spread > 0, spread, 1) for k in (-1, 0, 1)
    )
    into, out_of = np.linalg.norm(middle - last, axis=1), np.linalg.norm(then - middle, axis=1)
    return len(after) >= _FEWEST_ENDS and bool(np.median(out_of) > 2 * np.median(into))


def _jump_between_states(rows: Rows, after: Ints, openers: Ints) -> bool:
    """Whether the rows `after` the ends lead from final states to starts, as no other row does."""
    state, size = rows.state, len(rows.labels)
    here, there = state[after], state[after + 1]
    as_first, as_second = (
        np.bincount(s, minlength=size)[state[openers]].sum() for s in (here, there)
    )
    if as_second < as_first / 2:  # the log opens where those rows begin, so they are starts
        return False
    others = np.ones(len(rows), dtype=bool)
    others[np.flatnonzero(rows.flagged[:-1] & ~rows.stream_ends[:-1]) + 1] = False
    visits = np.bincount(state[others], minlength=size)
    terminal = here[~rows.truncated[after - 1]]
    if as_second > as_first and len(terminal) and not visits[terminal].any():
        return True
    # A state's moves that were seen just once tell how often it makes a new one (Good and Turing).
    inner = np.flatnonzero(others & ~rows.flagged & ~rows.stream_ends)
    moves, counts = np.unique(state[inner] * np.int64(size) + state[inner + 1], return_counts=True)
    once = np.bincount(moves[counts == 1] // size, minlength=size)
    seen = visits[here] > 0
    expected = ((once + 1) / (visits + 1))[here[seen]].sum()
    new = np.count_nonzero(~np.isin(here * np.int64(size) + there, moves) & seen)
    return bool(new > expected + 3 * np.sqrt(expected) + 1 and new > seen.sum() / 4)


def _show_new_starts(rows: Rows, next_state: Ints, ends: Ints) -> bool:
    """Whether the next states at time limits are those of the rows below, and not by chance."""
    ends = ends[next_state[ends] != NO_LABEL]
    joined: Bools = next_state[ends] == rows.state[ends + 1]
    limits = ~rows.terminated[ends]
    if not limits.any() or not joined[limits].all() or len(rows.labels) == 1:
        return False
    if joined.all():
        return True
    shares = np.bincount(rows.state, minlength=len(rows.labels)) / len(rows)
    return bool(shares[rows.state[ends[limits] + 1]].prod() < _BY_CHANCE)


def _refuse_late_flags(rows: Rows, ends: Ints) -> None:
    """Some loops store `done` before the step, so that it marks an episode's first row."""
    if not rows.discrete or "done" not in rows.parts or len(ends) < 2 * _FEWEST_ENDS:
        return
    start, name = rows.state[0], rows.parts.name("done")
    late = (rows.state[ends] == start).all() and (rows.state[ends + 1] != start).any()
    if late and "done" not in rows.parts.naming.choices:
        raise RlcltError(
            f"In {rows.parts.source}, every row with {name} is in the log's first state, as if it "
            f"marked episodes' first rows. If it does, give --column first={name}, and otherwise "
            f"--column done={name}."
        )
