"""Rows after an episode's end that belong to no episode.

Batched rollouts fill each episode up to one length. D4RL's mazes go on after a termination, with no
reset, until the time limit.
"""

import numpy as np
from scipy import special

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools
from rlclt.logs.reading.rows import Rows, lengths_of

_FEWEST_TAILS = 3
_BY_CHANCE = 1e-4


def drop_padding(rows: Rows) -> None:
    """Drop the rows that only fill, and refuse a log whose environment went on after its ends."""
    if "valid" in rows.parts:
        return
    limits, ends = rows.boundaries | rows.truncated, rows.terminated | rows.done
    follows_an_end = np.roll(ends & ~limits, 1)
    if follows_an_end.sum() < _FEWEST_TAILS:
        return
    lasts, lengths = lengths_of(limits)
    firsts, counted = lasts - lengths + 1, np.cumsum(follows_an_end, dtype=np.int32)
    tails = counted > np.repeat(counted[firsts], lengths)
    if len(lasts) >= _FEWEST_TAILS and _only_fill(rows, tails, ends):
        rows.keep(~tails)
        rows.notices.append(f"Dropped {tails.sum():,} rows that only pad an episode after its end.")
        return
    # Real starts would end at once as often after an end as they do elsewhere.
    again = ends[follows_an_end].mean()
    if again > 0.5 and special.bdtr(ends[firsts].sum(), len(firsts), again) < _BY_CHANCE:
        raise RlcltError(
            f"{rows.where(int(np.argmax(follows_an_end & ends)))}: like {again:.0%} of the rows "
            "after a termination, this terminates too, as if the environment had not been reset. "
            "Remove each episode's rows after its first termination, or mark the real steps in a "
            "column and give --column valid=NAME."
        )


def _only_fill(rows: Rows, tails: Bools, ends: Bools) -> bool:
    """Whether the `tails` pay nothing and stay in one state, where real steps do otherwise."""
    inside = tails[1:] & tails[:-1]
    if np.nan_to_num(rows.reward[tails]).any() or inside.sum() < _FEWEST_TAILS:
        return False
    moves = rows.state[1:] != rows.state[:-1]
    if not moves[~tails[1:] & ~tails[:-1]].any():
        return bool(ends[tails].all() and not ends[~tails].all())
    return not moves[inside].any()
