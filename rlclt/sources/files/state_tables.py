"""Files with one row for each state: policies and features. The states' number settles doubts."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy, one_array, read_arrays, read_one_array, readable
from rlclt.base.types import Array, Floats, Ints
from rlclt.sources.files.saving import SPARSE_PARTS
from rlclt.tables.cells import label_of, shared_labels
from rlclt.tables.reading import Table, normalised, read_table

_STATE_NAMES = ("state", "states", "obs", "observation")
_INDEX_NAMES = ("", *_STATE_NAMES, "s", "index", "unnamed:0", "id")
_VALUE_NAMES = ("q", "qvalue", "value", "probability", "prob", "p")


def read_policy(path: str | Path, labels: Array, actions: Ints) -> Any:
    """An array with a row for each observation, or a dict by observation."""
    if is_numpy(path):
        return read_one_array(path, ("policy", "q", "q_table", "probabilities", "actions"))
    if Path(path).suffix.lower() == ".json":
        return _read_json(path)
    table = read_table(path).led_by(_STATE_NAMES)
    names = [normalised(name) for name in table.header or []]
    if len(names) == 3 and names[1] == "action" and names[2] in _VALUE_NAMES:
        pairs = zip(_keys(table, distinct=False), table.numbers([1, 2]).tolist(), strict=True)
        nested: dict[Any, dict[float, float]] = {}
        for state, (action, value) in pairs:
            nested.setdefault(state, {})[action] = value
        return nested
    indexed = _has_index(table, labels) or table.width == len(actions) + 1
    if not indexed and table.width == 2 and len(table) <= len(labels) and _counts_up(table, labels):
        indexed = True
    values = table.numbers(range(indexed, table.width), blank_ok=True)
    headings = [label_of(name) for name in (table.header or [])[indexed:]]
    if len(headings) == len(actions) and set(headings) == set(actions.tolist()):
        values = values[:, np.argsort(headings)]
    if indexed:
        return dict(
            zip(_keys(table), values[:, 0] if values.shape[1] == 1 else values, strict=True)
        )
    values = _without_numbered_header(table, values, {len(labels)})
    return values.ravel() if 1 in values.shape and len(actions) > 1 else values


def read_features(path: str | Path, labels: Array, kept: Ints) -> Any:
    """An array with a row for each observation, or for each kept one."""
    if is_numpy(path):
        arrays = read_arrays(path)
        if {"format", *SPARSE_PARTS} <= set(arrays):
            return _read_sparse(path)
        return one_array(arrays, path, ("features", "phi"))
    if Path(path).suffix.lower() == ".json":
        content = _read_json(path)
        return _by_label(content, labels[kept], path) if isinstance(content, dict) else content
    table = read_table(path).led_by(_STATE_NAMES)
    if _has_index(table, labels):
        rows = table.numbers(range(1, table.width))
        return _by_label(dict(zip(_keys(table), rows, strict=True)), labels[kept], path)
    if isinstance(labels[0], str) or (table.width > 1 and _counts_up(table, labels)):
        raise RlcltError(
            f"In {path} it is unclear which row is which state, or whether the first column is a "
            "feature. Add a header, with the states in a first column named 'state'."
            if table.header is None or isinstance(labels[0], str)
            else f"In {path} the first column counts the states. Name it 'state' if it is not a "
            "feature, and otherwise move it to another place."
        )
    values = table.numbers(range(table.width))
    return _without_numbered_header(table, values, {len(labels), len(kept)})


def _read_sparse(path: str | Path) -> Any:
    try:
        matrix = sparse.load_npz(path)
        matrix.check_format(full_check=True)
    except (ValueError, NotImplementedError) as error:
        raise RlcltError(
            f"The sparse matrix in {path} is damaged ({error}). Save it again."
        ) from error
    return matrix


def _read_json(path: str | Path) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key appears twice")
        return dict(pairs)

    try:
        return json.loads(readable(path).read_bytes(), object_pairs_hook=refuse_repeats)
    except (ValueError, RecursionError) as error:
        raise RlcltError(f"{path} is not valid JSON: {error}. Correct it.") from error


def _has_index(table: Table, labels: Array) -> bool:
    if table.width < 2:
        return False
    if table.header is not None and normalised(table.header[0]) in _INDEX_NAMES:
        return True
    first = label_of(table.cells(0).series.iloc[0])
    return isinstance(first, str | tuple) and first in set(labels.tolist())


def _counts_up(table: Table, labels: Array) -> bool:
    first = [label_of(cell) for cell in table.cells(0).series]
    return len(table) > 2 and first in (labels.tolist(), list(range(len(table))))


def _keys(table: Table, distinct: bool = True) -> list[Any]:
    cells = table.cells(0)
    labels, (indices,) = shared_labels(cells)
    cells.refuse(indices < 0, "a state")
    if distinct:
        firsts = np.unique(indices, return_index=True)[1]
        cells.refuse(~np.isin(np.arange(len(indices)), firsts), "a state with no other row")
    return labels[indices].tolist()  # type: ignore[no-any-return]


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
