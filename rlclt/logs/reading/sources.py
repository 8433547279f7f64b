"""Whatever holds a log, as a table: a file, a data frame, arrays, or a Minari data set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError
from rlclt.base.files import is_numpy, read_arrays
from rlclt.base.types import Array
from rlclt.tables.columns import KNOWN
from rlclt.tables.reading import Table, normalised, read_table

_MINARI = "minari:"
_TOTALS = ("return", "returns", "episodereturn", "episodereward", "totalreward", "l", "length")


def table_of(source: Any) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.of(source.reset_index(drop=not any(source.index.names)), "the data frame")
    if isinstance(source, Mapping):
        return _from_arrays(source, "the arrays")
    if hasattr(source, "iterate_episodes"):
        return _from_minari(source, "the Minari data set")
    if not isinstance(source, str | Path):
        raise RlcltError(
            f"A log is a file, a DataFrame or a dict of arrays, not {type(source).__name__}."
        )
    if str(source).startswith(_MINARI) or (Path(source) / "data").is_dir():
        return _from_minari(_load_minari(str(source)), str(source))
    if is_numpy(source):
        return _from_arrays(read_arrays(source), str(source))
    return read_table(source, {*KNOWN, *_TOTALS})


def refuse_totals(table: Table) -> None:
    """A table with no states is usually a monitor's list of episodes."""
    if any(normalised(name) in (*_TOTALS, "r", "reward") for name in table.header or []):
        raise RlcltError(
            f"{table.source} has no state column, and looks like episode totals. Values need every "
            "transition: write a log with `rlclt record`."
        )


def _from_arrays(arrays: Mapping[str, Any], source: str) -> Table:
    columns: dict[str, Array] = {}
    for name, values in arrays.items():
        array = np.asarray(values)
        if normalised(name) in KNOWN and array.ndim > 1:
            flat = array.reshape(len(array), -1)
            columns |= {
                f"{name}_{i}" if flat.shape[1] > 1 else name: c for i, c in enumerate(flat.T)
            }
        elif normalised(name) in KNOWN or array.ndim == 1:
            columns[name] = np.atleast_1d(array)
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise RlcltError(f"The lengths in {source} differ: {lengths}. Give one row a transition.")
    return Table.of(pd.DataFrame(columns, copy=False), source)


def _load_minari(name: str) -> Any:
    try:
        import minari
    except ImportError as error:
        raise RlcltError("Minari is not installed. Install rlclt with its minari extra.") from error
    try:
        if name.startswith(_MINARI):
            return minari.load_dataset(name.removeprefix(_MINARI), download=False)
        return minari.MinariDataset(Path(name) / "data")
    except (OSError, ValueError, KeyError) as error:
        raise RlcltError(f"Cannot open the Minari data set {name}: {error}") from error


def _from_minari(dataset: Any, source: str) -> Table:
    def flat(part: Any) -> Array:
        if isinstance(part, tuple | dict):
            return np.hstack(
                [flat(each) for each in (part.values() if isinstance(part, dict) else part)]
            )
        return np.asarray(part).reshape(len(part), -1)

    episodes = []
    for number, episode in enumerate(dataset.iterate_episodes()):
        seen = flat(episode.observations)  # one more than there are steps
        episodes.append(
            {
                "episode": np.full(len(seen) - 1, number),
                "state": seen[:-1],
                "action": flat(episode.actions),
                "reward": episode.rewards,
                "next_state": seen[1:],
                "terminated": episode.terminations,
                "truncated": episode.truncations,
            }
        )
    if not episodes:
        raise RlcltError(f"{source} has no episodes. Record some.")
    return _from_arrays(
        {key: np.concatenate([e[key] for e in episodes]) for key in episodes[0]}, source
    )
