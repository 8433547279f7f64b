"""What a vector environment's automatic resets leave in a log.

In Gymnasium's default mode, the step after an end only resets: it leads from the final observation
to the new start, with no reward and no flag. In its same-step mode, and in Stable-Baselines3, the
step that ends an episode returns the new start in place of the final observation.
"""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.dummy_steps import are_dummy_steps
from rlclt.logs.reading.evidence import dependence, typical_distance
from rlclt.logs.reading.rows import Rows
from rlclt.tables.cells import NO_LABEL

_FEWEST_ENDS = 6
_SAMPLED_ENDS = 2_000
_CONVINCING = 10.0  # the logarithm of odds
_BY_CHANCE = 1e-3


def undo_resets(rows: Rows) -> None:
    ends = np.flatnonzero(rows.flagged & ~rows.stream_ends)
    if _drop_marked_rows(rows) or not len(ends):
        return
    if rows.next_state is None:
        _refuse_late_flags(rows, ends)
    if are_dummy_steps(rows, ends):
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
    """Some loops, such as CleanRL's, store `done` before the step, so that it marks a first row."""
    ends = ends[ends > 0][:_SAMPLED_ENDS]
    if "done" not in rows.parts or "done" in rows.parts.naming.choices:
        return
    if len(ends) < _FEWEST_ENDS or len(rows.labels) < 2:
        return
    before, here, after = (rows.state[ends + k] for k in (-1, 0, 1))
    if rows.discrete:
        size, start = len(rows.labels), rows.state[0]
        late = dependence(after, here, size) > dependence(here, before, size) + _CONVINCING
        late |= bool((here == start).all() and (after != start).any())
    else:
        into, out_of = (
            typical_distance(rows.labels[here], rows.labels[other], rows.labels)
            for other in (before, after)
        )
        late = into > 2 * out_of
    if late:
        name = rows.parts.name("done")
        raise RlcltError(
            f"In {rows.parts.source}, the resets come before the rows with {name}, as if it marked "
            f"episodes' first rows. If it does, give --column first={name}, and otherwise "
            f"--column done={name}."
        )
