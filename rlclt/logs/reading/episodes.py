"""From a table to a log: episodes are untangled, and whatever does not join up is named."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Bools, Ints
from rlclt.logs.log import Log
from rlclt.logs.reading.sources import refuse_totals, table_of
from rlclt.tables.cells import NO_LABEL, case_warning, label_array, shared_labels
from rlclt.tables.columns import IGNORE, SPELLINGS, ColumnChoices, ColumnUse
from rlclt.tables.reading import Table, normalised

_EXTRAS = {
    "action_prob": ("actionprob",),
    "action_logp": ("actionlogp",),
    "target_prob": ("targetprob",),
    "seed": ("seed",),
}


def read_log(source: Any, columns: ColumnChoices | None = None) -> Log:
    table = table_of(source)
    given = list(table.header or [])
    chosen = {
        name: "" if part == IGNORE else part
        for part, names in (columns or {}).items()
        for name in ([names] if isinstance(names, str) else names)
    }
    table = dataclasses.replace(table, header=[chosen.get(name, name) for name in given])
    parts = {
        part: [given[i] for i in found]
        for part, spellings in (SPELLINGS | _EXTRAS).items()
        if (
            found := [cells.column]
            if (cells := table.find(spellings))
            else _axis_columns(table, part)
        )
    }
    used = {name for names in parts.values() for name in names}
    if not len(table):
        raise RlcltError(f"{table.source} has no rows. Give a log with some transitions.")
    labels, state, next_state = _states(table)
    if table.find(SPELLINGS["probability"]) and not table.find(SPELLINGS["action"]):
        raise RlcltError(
            f"{table.source} has probabilities, so it is a chain. Use `rlclt inspect`."
        )
    reward = table.require(SPELLINGS, "reward").numbers()
    flags = {name: table.find(SPELLINGS[name]) for name in ("terminated", "truncated", "done")}
    order, stream_ends = _streams(table)
    terminated, truncated, done = (
        cells.truths()[order] if cells else np.zeros(len(table), dtype=bool)
        for cells in flags.values()
    )
    if not flags["terminated"]:
        terminated = done & ~truncated
    flagged = terminated | truncated | done
    ends, state, reward = flagged | stream_ends, state[order], reward[order]
    begins, doubt = np.append(True, ends[:-1]), case_warning(labels)
    notices = [doubt] if doubt else []
    _check_steps(table, order, begins)
    if next_state is None:
        next_state = np.where(ends, NO_LABEL, np.roll(state, -1))
    else:
        next_state = next_state[order]
        next_state = np.where((next_state == NO_LABEL) & ~ends, np.roll(state, -1), next_state)
        _check_joins(table, order, (next_state != np.roll(state, -1)) & ~ends, doubt)
    if not (flags["terminated"] or flags["done"]):
        notices.append("The log has no terminated column, so no transition is taken to terminate.")
    elif not (flags["terminated"] or flags["truncated"]):
        terminated, notice = _without_time_limit(
            terminated, begins, state, next_state, labels.ndim == 2
        )
        notices.append(notice)
    action, action_labels = None, None
    if actions := table.find(SPELLINGS["action"]):
        action_labels, (action,) = shared_labels(actions)
        if any(isinstance(label, float) for label in action_labels):
            action_labels = action_labels.astype(np.float64)[:, None]
    elif axes := _axis_columns(table, "action"):
        action_labels, action, _ = _vector_states(table, axes, [])
    extra = {
        part: cells.numbers()[order]
        for part, spellings in _EXTRAS.items()
        if (cells := table.find(spellings))
    }
    unfinished = np.flatnonzero(~flagged[ends])
    return Log(
        state,
        next_state,
        reward,
        terminated,
        begins,
        labels,
        None if action is None else action[order],
        table.source,
        tuple(notices),
        unfinished,
        action_labels=action_labels,
        action_prob=np.exp(extra["action_logp"])
        if "action_logp" in extra
        else extra.get("action_prob"),
        target_prob=extra.get("target_prob"),
        seed=extra["seed"][begins].astype(np.int64) if "seed" in extra else None,
        columns=ColumnUse(parts, [name for name in given if name not in used]),
    )


def _axis_columns(table: Table, name: str) -> list[int]:
    """The columns obs_0, obs_1, … of a vector, in the order of their numbers."""
    matches = [
        re.fullmatch(r"(.+?)[\[.]?(\d+)\]?", normalised(each)) for each in table.header or []
    ]
    found = [(int(m[2]), i) for i, m in enumerate(matches) if m and m[1] in SPELLINGS.get(name, ())]
    return [column for _, column in sorted(found)]


def _states(table: Table) -> tuple[Array, Ints, Ints | None]:
    here, there = table.find(SPELLINGS["state"]), table.find(SPELLINGS["next_state"])
    if here is None and (axes := _axis_columns(table, "state")):
        return _vector_states(table, axes, _axis_columns(table, "next_state"))
    if here is None and any(table.find(SPELLINGS[end]) for end in ("terminated", "done")):
        return label_array([]), np.full(len(table), NO_LABEL), None
    if here is None:
        refuse_totals(table)
        here = table.require(SPELLINGS, "state")
    labels, (state, *rest) = shared_labels(here, *([there] if there else []))
    here.refuse(state == NO_LABEL, "a state")
    numbers = (
        part for label in labels for part in (label if isinstance(label, tuple) else [label])
    )
    if labels.dtype == object and any(isinstance(number, float) for number in numbers):
        try:
            labels = np.array(labels.tolist(), dtype=np.float64).reshape(len(labels), -1)
        except ValueError as error:
            raise RlcltError(
                f"The observations in {table.source} differ in form. Use one."
            ) from error
    return labels, state, rest[0] if rest else None


def _vector_states(
    table: Table, axes: list[int], next_axes: list[int]
) -> tuple[Array, Ints, Ints | None]:
    if next_axes and len(next_axes) != len(axes):
        raise RlcltError(
            f"{table.source} has {len(axes)} state columns but {len(next_axes)} next ones. Match "
            "them."
        )
    points = table.numbers(axes)
    if next_axes:
        points = np.vstack([points, table.numbers(next_axes, blank_ok=True)])
    codes = (
        pd.DataFrame(points)
        .groupby(list(range(len(axes))))
        .ngroup()
        .fillna(NO_LABEL)
        .to_numpy(np.int64)
    )
    distinct = np.empty((codes.max() + 1, len(axes)))
    distinct[codes[codes >= 0]] = points[codes >= 0]
    whole = not (distinct % 1).any()
    labels = (
        label_array([tuple(row) for row in distinct.astype(int).tolist()]) if whole else distinct
    )
    return labels, codes[: len(table)], codes[len(table) :] if next_axes else None


def _streams(table: Table) -> tuple[Any, Bools]:
    """The order that puts each episode's rows together, and the last row of each."""
    key = np.zeros(len(table), dtype=np.int32)
    for name in ("env", "episode"):
        if cells := table.find(SPELLINGS[name]):
            codes, distinct = pd.factorize(cells.series)
            cells.refuse(codes < 0, f"the row's {name}")
            key = (
                pd.factorize(key * np.int64(len(distinct)) + codes)[0] if key.any() else codes
            ).astype(np.int32)
    order = slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    key = key[order]
    return order, np.append(key[1:] != key[:-1], True)


def _places(table: Table, order: Any, row: int) -> tuple[str, str]:
    earlier, later = np.arange(len(table))[order][[row, row + 1]]
    return f"{table.unit} {table.frame.index[earlier]}", table.place(later)


def _check_steps(table: Table, order: Any, begins: Bools) -> None:
    cells = table.find(SPELLINGS["step"])
    if cells is None:
        return
    rises = np.diff(cells.numbers()[order])
    within = rises[~begins[1:]]
    # A counter shared by several environments rises by their number.
    usual = np.median(within) if len(within) else 1
    wrong = ~begins[1:] & (
        (rises <= 0)
        | ((rises != usual) & (np.mean(within == usual) > 0.9 if len(within) else False))
    )
    if wrong.any():
        earlier, later = _places(table, order, int(np.argmax(wrong)))
        raise RlcltError(
            f"{later}: {cells.name} does not follow on from {earlier}, so rows are missing or out "
            "of order. Sort each episode by step, and mark the row before a gap as truncated."
        )


def _check_joins(table: Table, order: Any, broken: Bools, doubt: str) -> None:
    if broken.any():
        earlier, later = _places(table, order, int(np.argmax(broken)))
        raise RlcltError(
            f"{later}: the state is not the next state of {earlier}, which ends no episode "
            f"({broken.sum():,} such gaps in all). Put the rows in order; mark the row before a "
            "gap or a time limit as truncated; or add an episode column if episodes are "
            f"interleaved. {doubt}".strip()
        )


def _without_time_limit(
    done: Bools, begins: Bools, state: Ints, next_state: Ints, continuous: bool
) -> tuple[Bools, str]:
    """`done` is set by time limits too. Those all fall at one length, and in no terminal state."""
    firsts = np.flatnonzero(begins)
    lengths = np.diff(np.append(firsts, len(done)))
    longest = (firsts + lengths - 1)[(lengths == lengths.max()) & done[firsts + lengths - 1]]
    if len(longest) >= 2 and not continuous and (next_state[longest] != NO_LABEL).all():
        longest = longest[np.isin(next_state[longest], state)]
    elif len(longest) < 3 or len(longest) <= np.sum(lengths >= 0.9 * lengths.max()) / 2:
        longest = longest[:0]
    terminated = done.copy()
    terminated[longest] = False
    reading = "Every done is read as a termination."
    if len(longest):
        reading = (
            f"{len(longest):,} episodes are done after exactly {lengths.max()} steps, which is "
            "read as a time limit; every other done is read as a termination."
        )
    return terminated, f"{reading} Give terminated and truncated columns to leave no doubt."
