"""Models from files: a table of transitions, P and rewards, or a saved chain."""

from pathlib import Path
from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy, read_arrays
from rlclt.base.types import Array, Floats, Ints
from rlclt.chains.model import Model, Origin
from rlclt.chains.transitions import Transitions
from rlclt.sources import matrices
from rlclt.sources.files import saving
from rlclt.tables.cells import label_of, shared_labels
from rlclt.tables.columns import KNOWN, SPELLINGS
from rlclt.tables.reading import Table, normalised, read_table


def model_of(path: str | Path, start: Any = None) -> Model:
    if not is_numpy(path):
        return _from_table(read_table(path, KNOWN), start)
    arrays = read_arrays(path)
    if saving.DESCRIPTION in arrays:
        return saving.from_arrays(arrays, path)
    named = {name.lower(): array for name, array in arrays.items()}
    if not {"p", "rewards"} <= set(named):
        raise RlcltError(f"{path} must hold the arrays P and rewards, but has: {some_of(arrays)}.")
    return matrices.model_of(named["p"], named["rewards"], named.get("start"), str(path))


def _from_table(table: Table, start: Any) -> Model:
    here, there = table.require(SPELLINGS, "state"), table.require(SPELLINGS, "next_state")
    chances = table.require(SPELLINGS, "probability")
    probability, reward = chances.numbers(), table.require(SPELLINGS, "reward").numbers()
    chances.refuse(probability < 0, "0 or more")
    ends = table.find(SPELLINGS["terminated"] + SPELLINGS["done"])
    terminated = ends.truths(blank_is_false=True) if ends else np.zeros(len(table), dtype=bool)
    labels, (state, next_state) = shared_labels(here, there)
    here.refuse(state < 0, "a state")
    there.refuse((next_state < 0) & ~terminated, "a state")
    unused = [name for name in table.header or [] if name and normalised(name) not in KNOWN]
    notices = [f"Ignored the columns {some_of(unused)}."] if unused else []
    starts = _starts(table, state, len(labels))
    if starts is None and terminated.any():
        first = state[0] if start is None else _index_of(start, labels)
        starts = np.eye(1, len(labels), first)[0]
        if start is None:
            notices.append(
                f"Episodes restart in state {labels[first]}, the table's first. For another, give "
                "a start, or add a column 'start' with each state's probability."
            )
    rows = Transitions.of(state, next_state, reward, probability, terminated)
    coordinates = labels.astype(np.float64)[:, None] if labels.dtype != object else None
    return Model(rows, labels, Origin(table.source, notices=tuple(notices)), starts, coordinates)


def _starts(table: Table, state: Ints, size: int) -> Floats | None:
    cells = table.find(SPELLINGS["start"])
    if cells is None:
        return None
    given, starts = np.nan_to_num(cells.numbers(blank_ok=True)), np.zeros(size)
    np.maximum.at(starts, state, given)
    cells.refuse((given != 0) & (given != starts[state]), "one probability for each state")
    return starts


def _index_of(start: Any, labels: Array) -> int:
    if label_of(start) not in labels.tolist():
        raise RlcltError(f"The start {start!r} is not among the states: {some_of(labels)}.")
    return int(labels.tolist().index(label_of(start)))
