"""A policy's table: which columns hold the states, and which stand for each action."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Array, Floats, Ints
from rlclt.tables.actions import action_named, numbered_headings
from rlclt.tables.columns import normalised
from rlclt.tables.reading import Table
from rlclt.tables.state_rows import (
    cell_labels,
    key_columns,
    lists_states,
    states_in,
    without_numbered_header,
)

_ACTION_HEADINGS = ("action", "actions", "a", "bestaction", "greedyaction", "policy")
_VALUE_HEADINGS = ("q", "qvalue", "value", "probability", "prob", "p")


def policy_in_table(
    table: Table, labels: Array, actions: Ints, names: Sequence[str] = ()
) -> tuple[Any, list[str]]:
    """An array with a row for each state or a dict by state, and notices of how it was read.

    `labels` are the states, `actions` the actions' numbers, and `names` theirs, where known.
    """
    keys, rest = key_columns(table, labels, vectors=True)
    header = table.header or [""] * table.width
    headed = _headed_actions(table, rest, actions, names)
    # One heading, such as "a", may be an action's initial by chance.
    chosen = [i for i in rest if normalised(header[i]) in _ACTION_HEADINGS and len(headed) < 2]
    valued = [i for i in rest if normalised(header[i]) in _VALUE_HEADINGS]
    if keys and chosen and valued and _is_by_pair(table, keys):
        pairs = _by_pair(table, keys, chosen[0], valued[0])
        return pairs, _ignored(table, rest, [chosen[0], valued[0]])
    if not keys and not chosen and _first_is_a_key(table, rest, headed, labels, len(actions)):
        keys, rest = rest[:1], rest[1:]
    used = chosen[:1] or list(headed) or [i for i in rest if _is_numeric(table, i)] or rest[-1:]
    if not used:
        raise RlcltError(f"{table.source} has only states. Add a column for each action.")
    notices = _ignored(table, rest, used)
    if chosen or (not headed and not _is_numeric(table, used[0])):
        taken = cell_labels(table.cells(used[0]))
        states = states_in(table, keys) if keys else labels.tolist()
        fits = len(states) == len(taken)
        return dict(zip(states, taken, strict=True)) if fits else taken, notices
    values = _values(table, used, headed, len(actions))
    notices = _order_taken(table, used, headed, names or actions.tolist()) + notices
    if keys:
        rows = values[:, 0] if values.shape[1] == 1 else values
        return dict(zip(states_in(table, keys), rows, strict=True)), notices
    values = without_numbered_header(table, values, {len(labels)})
    return values.ravel() if 1 in values.shape and len(actions) > 1 else values, notices


def _is_numeric(table: Table, column: int) -> bool:
    return table.cells(column).share_of_numbers() >= 0.5


def _headed_actions(
    table: Table, columns: list[int], actions: Ints, names: Sequence[str]
) -> dict[int, int]:
    """Each column's place among the actions, if the headings tell."""
    if table.header is None:
        return {}
    headings = [table.header[i] for i in columns]
    places = {i: action_named(heading, names) for i, heading in enumerate(headings)}
    found = {i: place for i, place in places.items() if place is not None}
    numbers, listed = numbered_headings(headings), actions.tolist()
    if len(numbers) > max(len(found), 1):
        # Mathematicians and MATLAB count from 1.
        shift = int(sorted(numbers.values()) == [action + 1 for action in listed])
        if all(number - shift in listed for number in numbers.values()):
            found = {i: listed.index(number - shift) for i, number in numbers.items()}
    if len(set(found.values())) < len(found):
        raise RlcltError(
            f"In {table.source}, two of {some_of(headings, 12)} are one action. Keep one."
        )
    strangers = [i for i, own in enumerate(columns) if i not in found and _is_numeric(table, own)]
    if found and len(found) < len(actions) and strangers:
        ranks = sorted([*found, *strangers])[-len(actions) :]
        if all(i in ranks and ranks.index(i) == place for i, place in found.items()):
            return {}  # by position, which the known headings agree with
        raise RlcltError(
            f"In {table.source}, {some_of(headings[i] for i in strangers)} names no action. Head "
            f"the columns with {some_of(names or listed, 12)}."
        )
    return {columns[i]: place for i, place in found.items()}


def _first_is_a_key(
    table: Table, rest: list[int], headed: dict[int, int], labels: Array, count: int
) -> bool:
    """Whether a first column with no known heading holds the states, beside `count` actions."""
    if len(rest) < 2 or rest[0] in headed:
        return False
    if headed:
        return lists_states(table.cells(rest[0]), labels)
    numeric = [i for i in rest if _is_numeric(table, i)]
    if rest[0] not in numeric:
        return False
    if len(numeric) == count + 1 and len(table) > 1:
        return True
    return len(numeric) <= 2 and lists_states(table.cells(rest[0]), labels)


def _values(table: Table, columns: list[int], headed: dict[int, int], count: int) -> Floats:
    cells = [table.cells(i) for i in columns]
    values = np.column_stack([c.numbers(blank_ok=True, minus_infinity_ok=True) for c in cells])
    if not headed:
        return values
    # An action with no column is never taken, whether the others are probabilities or Q-values.
    whole = np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, np.full(count, -np.inf))
    whole[:, list(headed.values())] = values
    return whole


def _order_taken(
    table: Table, used: list[int], headed: dict[int, int], actions: Sequence[Any]
) -> list[str]:
    """A notice of what the headings leave open."""
    if headed:
        absent = [action for place, action in enumerate(actions) if place not in headed.values()]
        return [f"The policy has no column for, and never takes, {some_of(absent)}."] * bool(absent)
    if table.header is None or len(used) != len(actions) or len(used) == 1:
        return []
    order = (f"{table.header[i]} is {action}" for i, action in zip(used, actions, strict=True))
    return [f"The policy's columns are taken in the order of the actions: {some_of(order, 12)}."]


def _is_by_pair(table: Table, keys: list[int]) -> bool:
    """A row for each state and action, and not for each state with its best action and value."""
    return table.width == len(keys) + 2 or bool(table.frame[keys].duplicated().any())


def _by_pair(table: Table, keys: list[int], action: int, value: int) -> dict[Any, dict[Any, float]]:
    nested: dict[Any, dict[Any, float]] = {}
    chosen, numbers = table.cells(action), table.cells(value).numbers(minus_infinity_ok=True)
    chosen.refuse(table.frame[[*keys, action]].duplicated().to_numpy(), "named once for each state")
    states = states_in(table, keys, distinct=False)
    for state, taken, number in zip(states, cell_labels(chosen), numbers, strict=True):
        nested.setdefault(state, {})[taken] = float(number)
    return nested


def _ignored(table: Table, columns: list[int], used: list[int]) -> list[str]:
    names = [table.cells(i).name for i in columns if i not in used]
    return [f"Ignored the policy's columns {some_of(names, 12)}."] if names else []
