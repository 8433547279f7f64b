"""Rewards that are given apart from their chain: as numbers, by name, or in a file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.files import is_numpy, read_one_array
from rlclt.base.types import Floats
from rlclt.hooks.specs import parse_value
from rlclt.sources import matrices
from rlclt.sources.files.grids import NamedMatrix, places_of
from rlclt.sources.textbook import Written
from rlclt.tables.cells import label_of, shared_labels
from rlclt.tables.columns import KNOWN, SPELLINGS
from rlclt.tables.reading import Table, read_table

_KEYS = ("state", "action", "next_state")


def with_rewards(written: Written, rewards: Any, by_action: bool = False) -> Written:
    """`rewards` is an array, a dict by state, a file, or text such as "1,0" or "dry=1,wet=0"."""
    if isinstance(rewards, str) and not Path(rewards).is_file():
        rewards = _typed(rewards)
    if isinstance(rewards, str | Path):
        if not is_numpy(rewards):
            return _from_table(written, read_table(rewards, KNOWN))
        rewards = read_one_array(rewards, ("rewards", "reward", "r"))
    if isinstance(rewards, Mapping | pd.Series):
        names = [label_of(name) for name in dict(rewards)]
        amounts = as_floats(list(dict(rewards).values()), "rewards")
        return _by_name(written, {"state": names}, amounts, "rewards")
    return matrices.with_rewards(written, rewards, by_action)


def _typed(text: str) -> Any:
    """The numbers in `text`, or the text itself if it can only be the name of a file."""
    if "=" in text:
        pairs = [part.partition("=") for part in text.split(",")]
        return {name: parse_value(amount) for name, _, amount in pairs}
    if not isinstance(value := parse_value(text), str):
        return np.atleast_1d(as_floats(value, "rewards"))
    parts = [parse_value(part) for part in text.replace(",", " ").split()]
    return text if any(isinstance(part, str) for part in parts) else parts


def _from_table(written: Written, table: Table) -> Written:
    states = [str(label) for label in written.labels.tolist()]
    heads_states = set(states) <= {str(label_of(name)) for name in table.header or []}
    paid, here = (table.find(SPELLINGS[part]) for part in ("reward", "state"))
    if paid and here and not heads_states:
        keys = {}
        for part in _KEYS:
            if cells := table.find(SPELLINGS[part]):
                labels, (indices,) = shared_labels(cells)
                cells.refuse(indices < 0, "a name")
                keys[part] = labels[indices].tolist()
        return _by_name(written, keys, paid.numbers(), table.source)

    if table.header is None and table.width == 2 and _lists(table, states):
        names = [label_of(cell) for cell in table.frame[0]]
        return _by_name(written, {"state": names}, table.cells(1).numbers(), table.source)
    matrix = NamedMatrix.of(table)
    entries, down, across = matrix.entries(), matrix.row_names, matrix.column_names
    if 1 in entries.shape and entries.size > 1:
        names = down if entries.shape[1] == 1 else across  # type: ignore[assignment]
        amounts = matrix.table.numbers(matrix.columns).ravel()
        if names:
            return _by_name(written, {"state": names}, amounts, table.source)
        return matrices.with_rewards(written, amounts)
    if not across:
        order = places_of(down, states, table.source) if down else np.arange(len(entries))
        return matrices.with_rewards(written, entries[np.argsort(order)])
    actions = [] if written.actions is None else list(map(str, written.actions.tolist()))
    part = "action" if set(map(str, across)) == set(actions) else "next_state"
    down = down or (across if part == "next_state" else states)
    if len(down) != len(entries):
        raise RlcltError(f"{table.source} has {len(entries)} rows. Give one for each state.")
    keys = {"state": [name for name in down for _ in across], part: across * len(down)}
    return _by_name(written, keys, entries.ravel(), table.source)


def _lists(table: Table, states: list[str]) -> bool:
    """Whether the first of two columns names the states. With two states, it may be a matrix's."""
    if sorted(str(label_of(cell)) for cell in table.frame[0]) != sorted(states):
        return False
    if len(states) == 2 and all(state.isdigit() for state in states):
        raise RlcltError(
            f"{table.source} may be rewards by move, or states and their rewards. Add a header: "
            "the states' names, or state,reward."
        )
    return True


def _by_name(written: Written, keys: dict[str, list[Any]], amounts: Floats, source: str) -> Written:
    """Each transition's reward, looked up by the names of its state, action or next state."""
    if "action" in keys and written.actions is None:
        raise RlcltError(f"{source} has rewards by action, but the chain has none. Remove those.")
    if amounts.ndim != 1:
        raise RlcltError(f"{source} must have one number for each name.")
    known = dict.fromkeys(_KEYS, written.labels) | {"action": written.actions}
    places = [
        places_of(names, np.asarray(known[part]).tolist(), source, f"{part.removeprefix('next_')}s")
        for part, names in keys.items()
    ]
    given, rows = pd.Series(amounts, pd.MultiIndex.from_arrays(places)), written.rows
    if given.index.has_duplicates:
        raise RlcltError(f"{source} gives the same reward twice. Give each once.")
    paid = given.reindex(pd.MultiIndex.from_arrays([getattr(rows, part) for part in keys]))
    for row in np.flatnonzero(paid.isna().to_numpy() & (rows.probability > 0)):
        missing = (f"{part} {np.asarray(known[part])[getattr(rows, part)[row]]}" for part in keys)
        raise RlcltError(f"{source} has no reward for {', '.join(missing)}. Add one, even if 0.")
    rows = dataclasses.replace(rows, reward=paid.fillna(0).to_numpy())
    return dataclasses.replace(written, rows=rows)
