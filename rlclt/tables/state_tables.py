"""Files with one row for each state: policies and features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scipy import sparse

from rlclt.base import limits
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy, kind_of, one_array, read_arrays, read_one_array
from rlclt.base.types import Array, Ints
from rlclt.tables.cells import label_of
from rlclt.tables.json_files import read_json
from rlclt.tables.policies import policy_in_table
from rlclt.tables.reading import Table, read_table
from rlclt.tables.state_rows import features_in, is_keyed_by_state


def policy_in_file(
    path: str | Path, labels: Array, actions: Ints, names: Sequence[str] = ()
) -> tuple[Any, list[str]]:
    """An array with a row for each observation or a dict by observation, and notices on it.

    `names` are those of the actions, where they are known.
    """
    if is_numpy(path):
        return read_one_array(path, ("policy", "q", "q_table", "probabilities", "actions")), []
    content = _content(path)
    if isinstance(content, Table):
        return policy_in_table(content, labels, actions, names)
    return content, []


def read_features(path: str | Path, labels: Array, kept: Ints) -> Any:
    """An array with a row for each observation, or a list with one for each that is kept."""
    if is_numpy(path):
        arrays = read_arrays(path)
        if {"format", "shape", "data"} <= set(arrays):
            return _read_sparse(path)
        return one_array(arrays, path, ("features", "phi"))
    content = _content(path)
    rows = features_in(content, labels, len(kept)) if isinstance(content, Table) else content
    if not isinstance(rows, dict):
        return rows
    named, wanted = {label_of(key): row for key, row in rows.items()}, labels[kept].tolist()
    if missing := [label for label in wanted if label not in named]:
        raise RlcltError(f"{path} has no row for the states {some_of(missing)}. Add them.")
    return [named[label] for label in wanted]


def _content(path: str | Path) -> Any:
    """A table with all of its columns, or a JSON file's list of rows or dict by state."""
    if kind_of(path) == ".json" and is_keyed_by_state(content := read_json(path)):
        return content
    table = read_table(path)
    for name, reason in table.unread.items():
        raise RlcltError(f"In {path}, {name} {reason}. Save the numbers with numpy.save.")
    return table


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
