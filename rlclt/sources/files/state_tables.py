"""Files with one row for each state: policies and features. The states' number settles doubts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy, kind_of, one_array, read_arrays, read_one_array
from rlclt.base.types import Array, Floats, Ints
from rlclt.tables.actions import action_named, numbered_headings
from rlclt.tables.cells import Cells, label_of, shared_labels
from rlclt.tables.json_files import read_json
from rlclt.tables.naming import spelt
from rlclt.tables.reading import Table, normalised, read_table

_INDEX_NAMES = ("", "index", "unnamed:0", "id")
_ACTION_NAMES = ("action", "actions", "a", "bestaction", "greedyaction", "policy")
_VALUE_NAMES = ("q", "qvalue", "value", "probability", "prob", "p")


def read_policy(path: str | Path, labels: Array, actions: Ints, names: Sequence[str] = ()) -> Any:
    """An array with a row for each observation, or a dict by observation."""
    return policy_in_file(path, labels, actions, names)[0]


def policy_in_file(
    path: str | Path, labels: Array, actions: Ints, names: Sequence[str] = ()
) -> tuple[Any, list[str]]:
    """The same, with notices of how its columns were read. `names` are those of the actions."""
    if is_numpy(path):
        return read_one_array(path, ("policy", "q", "q_table", "probabilities", "actions")), []
    if (content := _json_by_state(path)) is not None:
        return content, []
    return policy_in_table(_whole_table(path), labels, actions, names)


def policy_in_table(
    table: Table, labels: Array, actions: Ints, names: Sequence[str] = ()
) -> tuple[Any, list[str]]:
    keys, rest = _key_columns(table, labels, vectors=True)
    header = table.header or [""] * table.width
    said = [i for i in rest if normalised(header[i]) in _ACTION_NAMES]
    valued = [i for i in rest if normalised(header[i]) in _VALUE_NAMES]
    headed = _headed_actions(table, rest, actions, names)
    notices = []
    entries: Any
    if keys and said and valued and len(headed) < 2 and _is_by_pair(table, keys):
        used = [said[0], valued[0]]
        return _by_pair(table, keys, *used), _ignored(table, rest, used)
    if said and len(headed) < 2:
        used, entries = said[:1], _cell_labels(table.cells(said[0]))
    else:
        numeric = [i for i in rest if table.cells(i).share_of_numbers() >= 0.5] or rest[-1:]
        if not keys and not headed and _first_is_a_key(table, rest, numeric, labels, len(actions)):
            keys, rest, numeric = rest[:1], rest[1:], numeric[1:] or rest[-1:]
        elif (
            not keys
            and headed
            and rest[0] not in headed
            and _lists_states(table.cells(rest[0]), labels)
        ):
            keys, rest = rest[:1], rest[1:]
        used = list(headed) or numeric
        entries = _values(table, used, headed, len(actions))
        if table.header and not headed and len(used) == len(actions) > 1:
            order = some_of(
                (f"{header[i]} is {a}" for i, a in zip(used, names or actions, strict=True)), 12
            )
            notices.append(f"The policy's columns are taken in the order of the actions: {order}.")
    notices += _ignored(table, rest, used)
    if keys:
        single = not isinstance(entries, list) and entries.shape[1] == 1
        return dict(
            zip(_keys(table, keys), entries[:, 0] if single else entries, strict=True)
        ), notices
    if isinstance(entries, list):
        if len(entries) == len(labels):
            return dict(zip(labels.tolist(), entries, strict=True)), notices
        return entries, notices
    values = _without_numbered_header(table, entries, {len(labels)})
    return values.ravel() if 1 in values.shape and len(actions) > 1 else values, notices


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
    strangers = [
        i
        for i in range(len(columns))
        if i not in found and table.cells(columns[i]).share_of_numbers() >= 0.5
    ]
    if found and len(found) < len(actions) and strangers:
        ranks = sorted([*found, *strangers])[-len(actions) :]
        if all(i in ranks and ranks.index(i) == place for i, place in found.items()):
            return {}  # by position, which the known headings agree with
        raise RlcltError(
            f"In {table.source}, {some_of(headings[i] for i in strangers)} names no action. Head "
            f"the columns with {some_of(names or listed, 12)}."
        )
    return {columns[i]: place for i, place in found.items()}


def _values(table: Table, columns: list[int], headed: dict[int, int], count: int) -> Any:
    """(rows, actions) numbers, or a list of the actions that a single column names."""
    cells = [table.cells(i) for i in columns]
    if len(cells) == 1 and not headed and cells[0].share_of_numbers() < 0.5:
        return _cell_labels(cells[0])
    if not cells:
        raise RlcltError(f"{table.source} has only states. Add a column for each action.")
    values = np.column_stack([c.numbers(blank_ok=True, minus_infinity_ok=True) for c in cells])
    if not headed:
        return values
    # An action with no column is never taken, whether the others are probabilities or Q-values.
    whole = np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, np.full(count, -np.inf))
    whole[:, list(headed.values())] = values
    return whole


def _is_by_pair(table: Table, keys: list[int]) -> bool:
    """A row for each state and action, and not for each state with its best action and value."""
    return table.width == len(keys) + 2 or bool(table.frame[keys].duplicated().any())


def _by_pair(table: Table, keys: list[int], action: int, value: int) -> dict[Any, dict[Any, float]]:
    nested: dict[Any, dict[Any, float]] = {}
    chosen, numbers = table.cells(action), table.cells(value).numbers(minus_infinity_ok=True)
    chosen.refuse(table.frame[[*keys, action]].duplicated().to_numpy(), "named once for each state")
    triples = zip(_keys(table, keys, distinct=False), _cell_labels(chosen), numbers, strict=True)
    for state, taken, number in triples:
        nested.setdefault(state, {})[taken] = float(number)
    return nested


def _ignored(table: Table, columns: list[int], used: list[int]) -> list[str]:
    names = [table.cells(i).name for i in columns if i not in used]
    return [f"Ignored the policy's columns {some_of(names, 12)}."] if names else []


def read_features(path: str | Path, labels: Array, kept: Ints) -> Any:
    """An array with a row for each observation, or a list with one for each that is kept."""
    if is_numpy(path):
        arrays = read_arrays(path)
        if {"format", "shape", "data"} <= set(arrays):
            return _read_sparse(path)
        return one_array(arrays, path, ("features", "phi"))
    if (content := _json_by_state(path)) is not None:
        return _by_label(content, labels[kept], path) if isinstance(content, dict) else content
    return features_in_table(_whole_table(path), labels, kept)


def features_in_table(table: Table, labels: Array, kept: Ints) -> Any:
    keys, rest = _key_columns(table, labels)
    if keys:
        rows = table.numbers(rest)
        return _by_label(
            dict(zip(_keys(table, keys), rows, strict=True)), labels[kept], table.source
        )
    if isinstance(labels[0], str) or (table.width > 1 and _lists_states(table.cells(0), labels)):
        raise RlcltError(
            f"In {table.source} it is unclear which row is which state, or whether the first "
            "column is a feature. Add a header, with the states in a first column named 'state'."
            if table.header is None or isinstance(labels[0], str)
            else f"In {table.source} the first column, {table.header[0]}, lists the states. Name "
            "it 'state' if it is not a feature, and otherwise move it to another place."
        )
    return _without_numbered_header(table, table.numbers(rest), {len(labels), len(kept)})


def _read_sparse(path: str | Path) -> Any:
    try:
        matrix = sparse.load_npz(path)
        limits.require_within(matrix.shape[0], limits.MAX_STATES, f"rows in {path}", "Use fewer.")
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (ValueError, NotImplementedError, KeyError, TypeError, AttributeError) as error:
        raise RlcltError(
            f"The sparse matrix in {path} is damaged ({error}). Save it again."
        ) from error
    return matrix


def _json_by_state(path: str | Path) -> Any:
    """A JSON file's list of rows or dict by state; None if it has named columns, or is no JSON."""
    if kind_of(path) != ".json":
        return None
    content = read_json(path)
    records = isinstance(content, list) and content and isinstance(content[0], dict)
    named = content[0] if records else content if isinstance(content, dict) else {}
    has_states = any(spelt(key) == ("state", "") and len(key) > 1 for key in named)
    return None if has_states or named.keys() >= {"columns", "data"} else content


def _whole_table(path: str | Path) -> Table:
    table = read_table(path)
    for name, reason in table.unread.items():
        raise RlcltError(f"In {path}, {name} {reason}. Save the numbers with numpy.save.")
    return table


def _key_columns(table: Table, labels: Array, vectors: bool = False) -> tuple[list[int], list[int]]:
    """The columns that name each row's state, and those that hold its values."""
    columns, header = list(range(table.width)), table.header or []
    if table.width < 2:
        return [], columns
    # pandas adds its index again each time that a table is read and saved.
    indices = [
        i
        for i in range(len(header) - 1)
        if all(normalised(h) in _INDEX_NAMES for h in header[: i + 1])
    ]
    keys = [i for i, heading in enumerate(header) if spelt(heading) == ("state", "")]
    if len(keys) > 1:  # as when s is the heading of south
        keys = [i for i in keys if len(header[i]) > 1][:1]
    elif keys and len(header[keys[0]]) == 1 and keys[0] > len(indices):
        keys = []
    axes = [i for i, heading in enumerate(header) if spelt(heading)[0] == "state"]
    if not keys and vectors and isinstance(labels[0], tuple) and len(axes) == len(labels[0]):
        keys = axes
    keys = keys or indices[-1:]
    if not keys:
        first = label_of(table.cells(0).series.iloc[0])
        keys = [0] * (isinstance(first, str | tuple) and first in set(labels.tolist()))
    return keys, [i for i in columns if i not in keys and i not in indices]


def _first_is_a_key(
    table: Table, rest: list[int], numeric: list[int], labels: Array, count: int
) -> bool:
    """Whether a first column with no known heading holds the states."""
    if len(rest) < 2 or rest[0] not in numeric:
        return False
    if len(numeric) == count + 1 and len(table) > 1:
        return True
    return (len(numeric) <= 2 or len(rest) == 2) and _lists_states(table.cells(rest[0]), labels)


def _lists_states(cells: Cells, labels: Array) -> bool:
    own = _cell_labels(cells)
    every = set(own) == set(labels.tolist()) and len(own) == len(labels)
    return len(own) > 2 and (every or own == list(range(len(own))))


def _cell_labels(cells: Cells) -> list[Any]:
    """NaN for a blank."""
    labels, (indices,) = shared_labels(cells)
    return np.append(labels.astype(object), np.nan)[indices].tolist()  # type: ignore[no-any-return]


def _keys(table: Table, columns: list[int], distinct: bool = True) -> list[Any]:
    for column in columns:
        table.cells(column).refuse(table.cells(column).distinct()[0] < 0, "a state")
    axes = [_cell_labels(table.cells(column)) for column in columns]
    if len(axes) > 1:
        axes = [[{"True": 1, "False": 0}.get(entry, entry) for entry in axis] for axis in axes]
    keys = axes[0] if len(axes) == 1 else list(zip(*axes, strict=True))
    if distinct:
        firsts = {key: row for row, key in reversed(list(enumerate(keys)))}
        repeated = np.array([firsts[key] != row for row, key in enumerate(keys)])
        table.cells(columns[0]).refuse(repeated, "a state with no other row")
    return keys


def _without_numbered_header(table: Table, values: Floats, counts: set[int]) -> Floats:
    """pandas names columns 0, 1, 2, …, which looks like a first row of data."""
    numbered = any(np.array_equal(values[0], np.arange(values.shape[1]) + k) for k in (0, 1))
    as_header, as_row = len(values) - 1 in counts, len(values) in counts
    if table.header is not None or not numbered or (as_row and not as_header):
        return values
    if as_header and not as_row:
        return values[1:]
    if as_header or values.shape[1] > 1:
        raise RlcltError(f"{table.place(0)} may be a header or a state's row. Name the columns.")
    return values


def _by_label(rows: dict[Any, Any], wanted: Array, path: str | Path) -> list[Any]:
    named = {label_of(key): row for key, row in rows.items()}
    missing = [label for label in wanted.tolist() if label not in named]
    if missing:
        raise RlcltError(f"{path} has no row for the states {some_of(missing)}. Add them.")
    return [named[label] for label in wanted.tolist()]
