"""Whatever holds a log, as a table: a file, a folder, a data frame, arrays or a buffer."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy, kind_of, readable, stored_arrays
from rlclt.logs.reading import minari
from rlclt.logs.reading.buffers import buffer_table, episodes_table
from rlclt.tables import hdf5, json_files
from rlclt.tables.arrays import concatenated
from rlclt.tables.columns import TOTALS
from rlclt.tables.naming import Naming
from rlclt.tables.reading import Table, is_table, read_table

_SAMPLED_RECORDS = 20


def table_of(source: Any, naming: Naming) -> Table:
    if isinstance(source, str | Path):
        return _from_path(source, naming)
    if isinstance(source, pd.DataFrame):
        return Table.of(source, "the data frame")
    if isinstance(source, Mapping):
        return buffer_table(source, naming, "the arrays")
    if isinstance(source, list) and all(isinstance(each, Mapping) for each in source):
        return _from_records(iter(source), naming, "the records")
    if hasattr(source, "iterate_episodes"):
        return episodes_table(minari.episodes_of(source), naming, "the Minari data set")
    if hasattr(source, "episodes"):  # d3rlpy's ReplayBuffer and MDPDataset
        return episodes_table(map(vars, source.episodes), naming, "the replay buffer")
    if hasattr(source, "observations") and hasattr(source, "rewards"):  # Stable-Baselines3's
        return buffer_table(vars(source), naming, "the buffer")
    raise RlcltError(
        f"A log is a file, a DataFrame or a dict of arrays, not {type(source).__name__}."
    )


def _from_path(path: str | Path, naming: Naming) -> Table:
    name = str(path)
    if folder := minari.folder_of(name):
        return episodes_table(minari.read_episodes(folder), naming, name)
    if Path(path).is_dir():
        return _from_folder(Path(path), naming)
    if is_numpy(path):
        return buffer_table(stored_arrays(path), naming, name)
    if kind_of(path) in hdf5.SUFFIXES:
        with hdf5.open_hdf5(readable(path)) as root:
            if "num_episodes" in root and "columns" in root:
                return episodes_table(_d3rlpy_episodes(root), naming, name)
            return buffer_table(hdf5.contents(root), naming, name)
    if kind_of(path) in json_files.SUFFIXES:
        return _from_records(json_files.read_records(Path(path)), naming, name)
    return read_table(path, TOTALS, naming)


def _from_folder(folder: Path, naming: Naming) -> Table:
    """RLlib and Spark write one log as many files. They are read in the order of their names."""

    def by_numbers(file: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))

    def piece(file: Path) -> tuple[int, dict[str, Any]]:
        table = _from_path(file, naming)
        unread.update(table.unread)
        columns = (column.to_numpy() for _, column in table.frame.items())
        return len(table), dict(zip(table.header or [], columns, strict=False))

    files = sorted(
        (f for f in folder.rglob("[!._]*") if f.is_file() and is_table(f)), key=by_numbers
    )
    if len({kind_of(file) for file in files}) != 1:
        raise RlcltError(f"{folder} is no Minari data set, nor tables of one kind. Name a file.")
    unread: dict[str, str] = {}
    table = Table.of_arrays(concatenated(map(piece, files), folder).items(), str(folder))
    return Table(table.frame, table.header, table.source, unread={**table.unread, **unread})


def _from_records(records: Iterator[Any], naming: Naming, source: str) -> Table:
    """A record is one step, or else several: an episode, or one of RLlib's batches."""

    def unwrapped(record: Any) -> Any:
        if isinstance(batches := record.get("policy_batches"), Mapping):
            if len(batches) != 1:
                raise RlcltError(f"{source} mixes the policies {some_of(batches)}. Keep one.")
            return {"type": "SampleBatch", **next(iter(batches.values()))}
        steps = record.get("steps")  # an RLDS episode
        if not isinstance(steps, list | Mapping):
            return record
        others = {name: value for name, value in record.items() if name != "steps"}
        return others | dict(json_files.as_columns(steps) if isinstance(steps, list) else steps)

    def is_batch(record: Any) -> bool:
        rewards = [value for name, value in record.items() if naming.part(str(name)) == "reward"]
        several = any(
            hasattr(value, "__len__") and not isinstance(value, str | Mapping) and len(value) > 1
            for value in rewards
        )
        return several or record.get("type") == "SampleBatch"

    records = map(unwrapped, records)
    head = list(itertools.islice(records, _SAMPLED_RECORDS))
    if not any(map(is_batch, head)):
        arrays = json_files.rows_joined(itertools.chain(head, records), source)
        return Table.of_arrays(arrays.items(), source)
    if len(head) == 1:
        return buffer_table(head[0], naming, source)
    return episodes_table(itertools.chain(head, records), naming, source)


def _d3rlpy_episodes(root: Any) -> Iterator[dict[str, Any]]:
    """d3rlpy 2 dumps rewards_7 for episode 7, and observations_7_1 for one part of a tuple."""
    names: dict[int, dict[str, str]] = {}
    for name in root:
        if found := re.fullmatch(r"(\D+)_(\d+)(?:_(\d+))?", name):
            heading = f"{found[1]}.{found[3]}" if found[3] else found[1]
            names.setdefault(int(found[2]), {})[heading] = name
    for _, own in sorted(names.items()):
        yield {heading: hdf5.member(root, name) for heading, name in own.items()}
