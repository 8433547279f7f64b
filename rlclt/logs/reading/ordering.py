"""Putting each environment's rows together, and each episode's in the order of its steps."""

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats, Ints
from rlclt.logs.reading.evidence import OVERWHELMING, dependence, typical_distance
from rlclt.logs.reading.rows import Rows, paired
from rlclt.tables.cells import NO_LABEL

_MOST_ENVIRONMENTS = 4_096
_FEWEST_BREAKS = 5
_SAMPLED_ROWS = 200
_MOST_HIDDEN_ENVIRONMENTS = 64


def put_in_order(rows: Rows) -> None:
    if rows.stream is None and (count := _environments_in_turn(rows)):
        rows.stream = rows.place % count
        rows.notices.append(f"The rows are read as those of {count} environments, taking turns.")
    key = paired(rows.stream, rows.episode)
    if rows.step is not None and (order := _by_step(key, rows.step)) is not None:
        rows.keep(order)
        rows.reordered = True
        rows.notices.append(
            f"The rows were out of order, and are sorted by {rows.parts.name('step')}."
        )
    elif key is not None and (key[1:] < key[:-1]).any():
        # Ids need not rise with time, so episodes go by their first rows.
        appearance = pd.factorize(key)[0]
        rows.keep(np.lexsort([appearance, *([] if rows.stream is None else [rows.stream])]))


def _by_step(key: Ints | None, step: np.ndarray) -> Ints | None:
    """The order by episode and step, if the rows are not in it and it is the only one."""
    key = np.zeros(len(step), dtype=np.int8) if key is None else key
    grouped = slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    same = key[grouped][1:] == key[grouped][:-1]
    if not (same & (step[grouped][1:] < step[grouped][:-1])).any():
        return None
    order = np.lexsort([step, key])
    return None if (same & (step[order][1:] == step[order][:-1])).any() else order


def _environments_in_turn(rows: Rows) -> int | None:
    """A vector environment's rows, flattened, follow on from the row that many places above."""
    if rows.next_state is None or len(rows) < 4 * _FEWEST_BREAKS:
        return None
    state, next_state, episode = rows.state, rows.next_state, rows.episode
    live = ~rows.flagged & (next_state != NO_LABEL)
    if rows.stops is not None:
        live &= ~rows.stops

    def breaks(lag: int, stop: int) -> int:
        here, there = slice(min(stop, len(rows) - lag)), slice(lag, stop + lag)
        broken = next_state[here] != state[there]
        if episode is not None and lag > 1:
            broken |= episode[here] != episode[there]
        return int(np.count_nonzero(broken & live[here]))

    if breaks(1, len(rows)) < _FEWEST_BREAKS or live.sum() < 2 * _FEWEST_BREAKS:
        return None
    lags = range(2, min(len(rows) // 4, _MOST_ENVIRONMENTS) + 1)
    sizes = (_SAMPLED_ROWS, 100 * _SAMPLED_ROWS, len(rows))
    return next((lag for lag in lags if not any(breaks(lag, size) for size in sizes)), None)


def refuse_hidden_turns(rows: Rows) -> None:
    """Without next states, the sign is that a row tells less of the next than of a later one."""
    if any(ids is not None for ids in (rows.stream, rows.episode, rows.next_state, rows.last)):
        return
    state = rows.state[: 10 * _SAMPLED_ROWS]
    lags = range(2, min(len(state) // 10, _MOST_HIDDEN_ENVIRONMENTS) + 1)
    if len(rows.labels) < 2 or not lags or (state == NO_LABEL).any():
        return
    if rows.discrete:
        count = _lag_of_states(state, len(rows.labels), lags)
    else:
        count = _lag_of_points(rows.labels[state], lags)
    if count is None:
        return
    # One environment repeats itself too if it goes round a cycle, or has episodes of one length.
    lengths = set(np.diff(np.flatnonzero(rows.flagged if rows.first is None else rows.first)))
    if (state[count:] != state[:-count]).any() and (len(lengths) != 1 or lengths == {1}):
        raise RlcltError(
            f"In {rows.parts.source}, each row follows on from the one {count} above it, as if "
            f"{count} environments took turns. Add an env column, which may be all zeros if there "
            f"was one.{rows.parts.hint()}"
        )


def _lag_of_states(state: Ints, size: int, lags: range) -> int | None:
    needed = 1.5 * dependence(state[1:], state[:-1], size) + OVERWHELMING
    if needed > dependence(state, state, size):  # no row tells more of another than of itself
        return None
    return next((k for k in lags if dependence(state[k:], state[:-k], size) > needed), None)


def _lag_of_points(points: Floats, lags: range) -> int | None:
    adjacent = typical_distance(points[1:], points[:-1], points)
    strangers = np.random.default_rng(0).permutation(points)
    if adjacent < typical_distance(points, strangers, points) / 2:
        return None
    near = (k for k in lags if typical_distance(points[k:], points[:-k], points) < adjacent / 3)
    return next(near, None)
