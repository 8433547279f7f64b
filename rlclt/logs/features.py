"""Φ for a log's states and for other observations, where no environment says how many there are."""

from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Matrix
from rlclt.hooks.protocols import States
from rlclt.hooks.specs import names_code, names_file
from rlclt.logs.log import Log, coordinates_of
from rlclt.problems.features import features_for
from rlclt.tables.cells import label_array, label_of
from rlclt.tables.state_tables import read_features


def observations_like(log: Log, given: Any) -> Array:
    """The user's observations, in the form of the log's labels."""
    if not log.continuous:
        return label_array([label_of(observation) for observation in given])
    parsed = [label_of(each) if isinstance(each, str) else each for each in given]
    points = as_floats(parsed, "The observations to report")
    points = points[:, None] if points.ndim == 1 and log.labels.shape[1] == 1 else points
    if points.shape[1:] != log.labels.shape[1:]:
        raise RlcltError(
            f"The observations to report have shape {points.shape}. Give a list of them, each "
            f"with {log.labels.shape[1]} numbers."
        )
    return points


def log_features(log: Log, features: Any, others: Array) -> tuple[Matrix, str]:
    """The rows for the log's states and then those for `others`, and a name for the features."""
    size = len(log.labels)
    labels = np.concatenate([log.labels, others])
    name = None
    if names_file(features) and not names_code(features):
        name, features = str(features), _from_file(features, labels)
    elif isinstance(features, list | np.ndarray) or sparse.issparse(features):
        features = _rows_for(features, labels, log.labels)
    points = coordinates_of(labels)
    states = States(points, points[:size].min(axis=0), points[:size].max(axis=0))
    matrix, own_name, _ = features_for(features, labels, np.arange(len(labels)), states)
    return matrix, name or own_name


def _numbered(labels: Array) -> bool:
    return labels.dtype.kind == "i" and labels.min() >= 0


def _from_file(path: Any, labels: Array) -> Matrix:
    if labels.ndim == 2:
        raise RlcltError(
            "A table of features cannot cover continuous observations. Give a spec such as "
            "fourier, or a function (file.py:name on the command line)."
        )
    distinct = label_array(list(dict.fromkeys(labels.tolist())))
    rows = read_features(path, distinct, np.arange(len(distinct)))
    # A file that names its states comes back as a list, in the order that was asked for.
    if isinstance(rows, list) and len(rows) == len(distinct):
        return _by_place(as_floats(rows, "The features"), labels, distinct)
    return _rows_for(rows, labels, distinct)


def _rows_for(table: Any, labels: Array, listed: Array) -> Matrix:
    table = sparse.csr_array(table) if sparse.issparse(table) else as_floats(table, "The features")
    count = table.shape[0] if table.ndim else 0
    if _numbered(labels) and count > labels.max():
        return table[labels]
    if labels.ndim == 1 and count == len(listed) and set(labels.tolist()) <= set(listed.tolist()):
        return _by_place(table, labels, listed)
    raise RlcltError(
        f"The features have {count} rows. Give one for each of the log's {len(listed):,} states in "
        "ascending order or, for numbered states, one for each number from 0; or give a function."
    )


def _by_place(table: Matrix, labels: Array, listed: Array) -> Matrix:
    place = {label: row for row, label in enumerate(listed.tolist())}
    return table[[place[label] for label in labels.tolist()]]
