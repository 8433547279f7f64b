"""Logs whose rows are observations and not steps, as RLDS and dm_env write them.

An episode of T steps has T + 1 such rows. In RLDS a row's reward follows its observation, and the
last row's means nothing. In dm_env it comes with the observation, and the first row has none.
"""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Bools
from rlclt.logs.reading.rows import Rows
from rlclt.tables.cells import NO_LABEL
from rlclt.tables.columns import normalised


def make_steps(rows: Rows) -> bool:
    """Leave a row for each step, with its own reward and flags. True if rows were observations."""
    parts, last = rows.parts, _last_observations(rows)
    if last is None:
        if rows.stops is not None:
            rows.terminated |= rows.stops & ~rows.truncated
        if rows.last is not None:
            rows.done |= rows.last
        return False
    ends = last | rows.boundaries
    first = np.roll(ends, 1)
    opening = first if rows.first is None else rows.first
    arriving = _rewards_arrive(rows, opening, last)
    stops = np.zeros(len(rows), dtype=bool) if rows.stops is None else rows.stops
    if arriving:
        if _pays(rows.reward[opening]):
            raise RlcltError(
                f"{parts.source} has rewards in the first rows of its episodes, where dm_env has "
                "none. If a row's reward follows its observation, mark last rows with is_last."
            )
        rows.reward, stops = _earlier(rows.reward), _earlier(stops)
        if rows.action is not None and _actions_arrive(rows.action, opening, last):
            rows.action = _earlier(rows.action)
            rows.action_prob = None if rows.action_prob is None else _earlier(rows.action_prob)
            rows.target_prob = None if rows.target_prob is None else _earlier(rows.target_prob)
    closing = _earlier(last) & ~ends
    rows.terminated = closing & (_earlier(rows.terminated) | rows.terminated | stops) | stops
    rows.truncated, rows.done = closing & _earlier(rows.truncated), closing
    rows.next_state = _earlier(rows.state) if len(rows.labels) else None
    # A log that stops midway leaves an RLDS row with a reward, but no dm_env row.
    if rows.next_state is not None:
        rows.next_state[ends] = NO_LABEL
    rows.keep(~(ends if arriving else last))
    kind = (
        "came with its observation, as in dm_env"
        if arriving
        else "followed its observation, as in RLDS"
    )
    rows.notices.append(f"Each episode's last row is its final observation, and a reward {kind}.")
    return True


def _earlier(values: Array) -> Array:
    return np.roll(values, -1)


def _pays(rewards: Array) -> bool:
    return bool(np.nan_to_num(rewards).any())


def _last_observations(rows: Rows) -> Bools | None:
    parts = rows.parts
    if "arrival_reward" in parts:
        return rows.flagged if rows.last is None else rows.last
    if "next_state" in parts:
        return None
    if rows.last is not None or rows.first is None or "terminated" not in parts:
        return rows.last
    # RLDS, less its is_last.
    last = rows.terminated | np.append(rows.first[1:], False)
    last[-1] |= not _pays(rows.reward[-1:])
    is_rlds = normalised(parts.name("terminated")) == "isterminal" and "done" not in parts
    return last if is_rlds and not _pays(rows.reward[last]) else None


def _rewards_arrive(rows: Rows, first: Bools, last: Bools) -> bool:
    parts = rows.parts
    if "arrival_reward" in parts or (first.any() and np.isnan(rows.reward[first]).all()):
        return True
    if "step_type" in parts:
        return "next_step_type" not in parts  # which TF-Agents' trajectories have
    if _pays(rows.reward[last]) and "last" not in parts.naming.choices:
        mark, reward = parts.name("last"), parts.name("reward")
        raise RlcltError(
            f"{rows.where(int(np.argmax(last & (np.nan_to_num(rows.reward) != 0))))}: a row with "
            f"{mark} has a reward, where RLDS has none. If it is a step, give --column "
            f"done={mark}; if each reward comes with the observation that it led to, as in "
            f"Dreamer, --column arrival_reward={reward}; if it means nothing, --column last={mark}."
        )
    return False


def _actions_arrive(action: Array, first: Bools, last: Bools) -> bool:
    """Whether the rows without a real action, which have a blank or one filler, are the first."""
    opening, closing = np.unique(action[first]), np.unique(action[last])
    if NO_LABEL in closing or NO_LABEL in opening:
        return NO_LABEL in opening
    return len(opening) == 1 and len(closing) > 1
